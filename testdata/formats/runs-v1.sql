-- Version 1 of the tables of agent/durable, without River's. The runs end in 2100, so that none is pruned.
CREATE TABLE bridle_run_schema (version integer PRIMARY KEY);
INSERT INTO bridle_run_schema VALUES (1);
CREATE TABLE bridle_runs (
  id text PRIMARY KEY, agent text NOT NULL, owner text NOT NULL, start_key text UNIQUE, start_digest text NOT NULL,
  ref text NOT NULL, status text NOT NULL, job bigint NOT NULL, revision bigint NOT NULL, held boolean NOT NULL,
  failures integer NOT NULL, interrupt text NOT NULL, last_event bigint NOT NULL, detail text NOT NULL,
  created bigint NOT NULL, updated bigint NOT NULL, ended bigint, conversation text NOT NULL);
INSERT INTO bridle_runs VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 'agent', '"User"::"ann"', 'ba90cb2f9bf36188abef68baee87d5be18ad57a898f129fb4ea9f1c3256f939c', '372e5a481cd28009b396f07b55f90efc5ac9edb8e3359fc3f46f711f594fc394', 'ann', 'answered', 1003, 2, 0, 0, '', 7, '{"answer":"All done."}', 1767225600000, 1767225600000, 4102444800000, '{"version":1,"id":"koosldljnlg19kuhp5s049fo","revision":9,"claimed":true,"owner":{"type":"User","id":"ann"},"messages":[{"role":"user","parts":[{"text":"Go on."}]},{"role":"assistant","calls":[{"id":"25u4eljbu","name":"pay","args":"{\"amount\": 1}"}]},{"role":"tool","parts":[{"text":"{\"result\":\"done\"}"}],"call_id":"25u4eljbu","tool":"pay"},{"role":"assistant","parts":[{"text":"All done."}]}],"notes":[{},{},{"outcome":"served"},{}],"untrusted":false,"completed":["pay"],"user_messages":["Go on."],"proposed_under":{"trusted":true,"completed":1},"ended":"answered","answer":"All done.","counters":{"turns":2,"calls":1,"refusals":0,"reasks":0,"usage":{"input_tokens":186,"output_tokens":8,"cost":0}},"earlier_usage":{"input_tokens":0,"output_tokens":0,"cost":0}}');
INSERT INTO bridle_runs VALUES ('ffffffffffffffffffffffff', 'agent', '"User"::"ann"', NULL, '', 'ann', 'failed', 1004, 2, 0, 0, '', 2, '{"cause":{"code":"credit","text":"test/func: out of credit (402): no credit"}}', 1767225600000, 1767225600000, 4102444800000, '{"version":1,"id":"u3mrn3umm1l45jvfse9hgd7q","revision":2,"claimed":true,"owner":{"type":"User","id":"ann"},"messages":[{"role":"user","parts":[{"text":"Go on."}]}],"notes":[{}],"untrusted":false,"completed":[],"user_messages":["Go on."],"proposed_under":{"trusted":true,"completed":0},"counters":{"turns":1,"calls":0,"refusals":0,"reasks":0,"usage":{"input_tokens":0,"output_tokens":0,"cost":0}},"earlier_usage":{"input_tokens":0,"output_tokens":0,"cost":0}}');
INSERT INTO bridle_runs VALUES ('wwwwwwwwwwwwwwwwwwwwwwww', 'agent', '"User"::"ann"', NULL, '', 'ann', 'waiting', 1006, 2, 0, 0, '', 4, '{"waiting":[{"tool":"pay","args":{"amount":500},"request_id":"1vqs786dmkhu02iof0bfdbjp"}]}', 1767225600000, 1767225600000, NULL, '{"version":1,"id":"md1jo097nj8nabbusidopba6","revision":4,"claimed":true,"owner":{"type":"User","id":"ann"},"messages":[{"role":"user","parts":[{"text":"Go on."}]},{"role":"assistant","calls":[{"id":"0mj4joa10","name":"pay","args":"{\"amount\": 500}"}]}],"notes":[{},{}],"untrusted":false,"completed":[],"user_messages":["Go on."],"open_calls":[{"key":"5t6lndf1ch27afvfg1en86qs","state":"waiting","request_id":"1vqs786dmkhu02iof0bfdbjp"}],"proposed_under":{"trusted":true,"completed":0},"counters":{"turns":1,"calls":1,"refusals":0,"reasks":0,"usage":{"input_tokens":89,"output_tokens":5,"cost":0}},"earlier_usage":{"input_tokens":0,"output_tokens":0,"cost":0}}');
INSERT INTO bridle_runs VALUES ('rrrrrrrrrrrrrrrrrrrrrrrr', 'agent', '"User"::"ann"', NULL, '', 'ann', 'running', 1007, 1, 1, 0, 'message', 3, '{"inbox":[{"text":"A mail.","untrusted":true}]}', 1767225600000, 1767225600000, NULL, '{"version":1,"id":"01029i9coeig1thcngsipf6i","revision":5,"claimed":true,"owner":{"type":"User","id":"ann"},"messages":[{"role":"user","parts":[{"text":"Go on."}]},{"role":"assistant","calls":[{"id":"088mifmga","name":"pay","args":"{\"amount\": 1}"}]}],"notes":[{},{}],"untrusted":false,"completed":[],"user_messages":["Go on."],"open_calls":[{"key":"33oa8e0qjks218edse60dvkn","state":"started","digest":"4d7bc375f838a5d35c4d3bd8843d7808fb7982ae135fc9f0bb045f8a46769cd1"}],"proposed_under":{"trusted":true,"completed":0},"counters":{"turns":1,"calls":1,"refusals":0,"reasks":0,"usage":{"input_tokens":89,"output_tokens":5,"cost":0}},"earlier_usage":{"input_tokens":0,"output_tokens":0,"cost":0}}');
CREATE TABLE bridle_run_events (run text NOT NULL, seq bigint NOT NULL, event text NOT NULL, PRIMARY KEY (run, seq));
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 1, '{"kind":"user","text":"Go on."}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 2, '{"kind":"turn"}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 3, '{"kind":"call","tool":"pay","call_id":"25u4eljbu"}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 4, '{"kind":"result","tool":"pay","call_id":"25u4eljbu","outcome":"served"}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 5, '{"kind":"turn"}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 6, '{"kind":"text","text":"All done."}');
INSERT INTO bridle_run_events VALUES ('aaaaaaaaaaaaaaaaaaaaaaaa', 7, '{"kind":"answer","text":"All done."}');
INSERT INTO bridle_run_events VALUES ('ffffffffffffffffffffffff', 1, '{"kind":"user","text":"Go on."}');
INSERT INTO bridle_run_events VALUES ('ffffffffffffffffffffffff', 2, '{"kind":"turn"}');
INSERT INTO bridle_run_events VALUES ('wwwwwwwwwwwwwwwwwwwwwwww', 1, '{"kind":"user","text":"Go on."}');
INSERT INTO bridle_run_events VALUES ('wwwwwwwwwwwwwwwwwwwwwwww', 2, '{"kind":"turn"}');
INSERT INTO bridle_run_events VALUES ('wwwwwwwwwwwwwwwwwwwwwwww', 3, '{"kind":"call","tool":"pay","call_id":"0mj4joa10"}');
INSERT INTO bridle_run_events VALUES ('wwwwwwwwwwwwwwwwwwwwwwww', 4, '{"kind":"waiting","tool":"pay","call_id":"0mj4joa10","request_id":"1vqs786dmkhu02iof0bfdbjp"}');
INSERT INTO bridle_run_events VALUES ('rrrrrrrrrrrrrrrrrrrrrrrr', 1, '{"kind":"user","text":"Go on."}');
INSERT INTO bridle_run_events VALUES ('rrrrrrrrrrrrrrrrrrrrrrrr', 2, '{"kind":"turn"}');
INSERT INTO bridle_run_events VALUES ('rrrrrrrrrrrrrrrrrrrrrrrr', 3, '{"kind":"call","tool":"pay","call_id":"088mifmga"}');
CREATE TABLE bridle_run_waits (request text NOT NULL, run text NOT NULL, PRIMARY KEY (request, run));
INSERT INTO bridle_run_waits VALUES ('1vqs786dmkhu02iof0bfdbjp', 'wwwwwwwwwwwwwwwwwwwwwwww');
CREATE INDEX bridle_runs_ended ON bridle_runs (agent, ended);
CREATE INDEX bridle_run_waits_run ON bridle_run_waits (run);
