import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { ActionBlocked, ApprovalPending, CapabilityRejected, DeclarationError, Guard, GuardUnavailable, NoEffect, ToolError } from "bridle-guard";
import { LosslessNumber } from "lossless-json";
import { z } from "zod";
import { decode, encode, hash } from "../dist/json.js";
import { alice, asHost, bob, bridle, inRepository, local, serve, writePolicies } from "./setup.js";

const refund = { name: "issue_refund", action: "refunds.issue", parameters: z.object({ order_id: z.string(), amount: z.int() }) };
const order = amount => ({ order_id: "ord-0042", amount });
const caught = promise => promise.then(value => assert.fail(`it gave ${encode(value)}`), error => error);
const permitAll = "permit (principal, action, resource);";

async function assertRefused(promise, kind, refusal) {
  const error = await caught(promise);
  assert.deepEqual([error.constructor, error.refusal], [kind, refusal], error);
  return error;
}

test("the golden digests", () => {
  for (const v of JSON.parse(readFileSync(inRepository("testdata/formats/digest-v1.json"), "utf8")).vectors) {
    assert.equal(hash([v.requester, v.tool, v.action, v.resource, decode(v.args)]), v.digest, v.name);
  }
});

test("a guarded function", async t => {
  const { guard, vote } = await local(t);
  const issue = guard.guarded(refund, t.mock.fn(({ amount }) => ({ refunded: ran.push(amount) })));
  const search = guard.guarded(
    { name: "search_orders", action: "orders.search", readOnly: true, parameters: z.object({ region: z.string(), limit: z.int() }) },
    args => ({ args, orders: [{ id: "ord-0042", card: "4111" }] }),
  );
  let ran;
  t.beforeEach(() => (ran = []));
  const asAlice = (name, fn) => t.test(name, () => guard.actingAs(alice, { run: name }, fn));

  await asAlice("gets the final arguments, and gives the filtered result", async () => {
    assert.deepEqual(await search({ limit: 500, region: "uk" }), { args: { region: "uk", limit: 10 }, orders: [{ id: "ord-0042" }] });
  });

  await t.test("keeps users apart who call at once", async () => {
    const users = Array.from({ length: 20 }, (_, i) => (i % 2 ? alice : bob));
    const found = await Promise.all(users.map(user => guard.actingAs(user, () => search({ limit: 1 }))));
    assert.deepEqual(found.map(({ args }) => args.region), users.map(user => (user === alice ? "eu" : "us")));
  });

  await asAlice("is refused for nobody, and by policy", async () => {
    await assertRefused(guard.actingAs(undefined, () => issue(order(1))), ActionBlocked, "NoContext");
    assert.throws(() => guard.actingAs("ann", () => issue(order(1))), /"ann" has no type/);
    await assertRefused(guard.actingAs({ id: { type: "User", id: 'alice"' } }, () => issue(order(1))), ActionBlocked, "AuthzDenied");
    await assertRefused(issue(order(9000)), ActionBlocked, "AuthzDenied");
    await assertRefused(issue(order(NaN)), ActionBlocked, "ValidationFailed");
    assert.deepEqual(ran, []);
  });

  await asAlice("runs once for a key, and each time without one", async () => {
    assert.deepEqual([await issue(order(1), { key: "k" }), await issue(order(1), { key: "k" })], [{ refunded: 1 }, { refunded: 1 }]);
    await assertRefused(issue(order(2), { key: "k" }), ActionBlocked, "KeyReused");
    await issue(order(3));
    await issue(order(3));
    assert.deepEqual(ran, [1, 3, 3]);
  });

  await asAlice("waits for an approval, which is for those arguments and for one call", async () => {
    const { requestId } = await assertRefused(issue(order(900)), ApprovalPending, "ApprovalPending");
    await vote("approve", requestId);
    await assertRefused(issue(order(901)), ApprovalPending, "ApprovalPending");
    await issue(order(900));
    await assertRefused(issue(order(900)), ApprovalPending, "ApprovalPending");
    assert.deepEqual(ran, [900]);
  });

  await asAlice("can be proposed, waited for, spent and reported by hand", async () => {
    const { requestId } = await assertRefused(guard.require("issue_refund", order(700)), ApprovalPending, "ApprovalPending");
    await assertRefused(guard.actingAs(bob, () => guard.status(requestId)), ActionBlocked, "NoRequest");
    const [call] = await Promise.all([guard.require("issue_refund", order(700), { wait: 60_000, signal: t.signal }), vote("approve", requestId)]);
    await assertRefused(guard.spend("issue_refund", order(701), call), CapabilityRejected, "AuthzDenied");
    const spent = await guard.spend(call.tool, call.args, call);
    assert.equal((await guard.report(spent, { refunded: true })).refunded, true);
    await assertRefused(guard.spend(call.tool, call.args, call), CapabilityRejected, "OutcomeUnknown");
  });

  await asAlice("stops waiting when it is aborted, and can be withdrawn", async () => {
    const { requestId } = await guard.propose("issue_refund", order(600));
    await assert.rejects(guard.status(requestId, { wait: Infinity, signal: AbortSignal.timeout(50) }), { name: "TimeoutError" });
    assert.equal((await guard.withdraw(requestId)).status, "withdrawn");
    await assertRefused(guard.status("../me"), ActionBlocked, "NoRequest");
  });
});

test("numbers keep every digit, and text every character", async t => {
  const { guard } = await local(t, writePolicies(permitAll));
  const exact = guard.guarded({ name: "exact", parameters: { type: "object", properties: { value: {} } } }, ({ value }) => value);
  const cut = guard.guarded({ name: "cut", parameters: z.object({}) }, () => "\\ud83d 😀 😀".slice(0, -1));
  const typed = guard.guarded({ name: "typed", parameters: z.object({ id: z.bigint() }) }, ({ id }) => id + 1n);
  await guard.actingAs(alice, async () => {
    const values = [9007199254740993n, 5n, 1e21, -1e-7, new LosslessNumber("0.1000000000000000000001"), "<😀\u2028\0>", null, [1n], { result: 1, error: "no" }];
    for (const value of values) assert.deepEqual(await exact({ value: [value] }), [value]);
    assert.equal(await cut(), "\\ud83d 😀 \ufffd");
    assert.deepEqual([await typed({ id: 1n }), await typed({ id: 9007199254740993n })], [2n, 9007199254740994n]);
  });
});

test("a key is the same in every release and in both SDKs, however the user is named", async t => {
  const { guard } = await local(t, writePolicies(permitAll));
  const pay = guard.guarded({ name: "pay", parameters: z.object({}) }, (_, call) => call.idempotencyKey);
  const { idempotency_key: wanted } = JSON.parse(readFileSync(inRepository("sdk/scenarios.json"), "utf8"));
  for (const user of [alice, { type: "User", id: "alice" }, { id: alice }]) {
    assert.equal(await guard.actingAs(user, { run: "thread" }, () => pay({}, { key: "order-7" })), wanted);
  }
  await assertRefused(guard.actingAs({ type: "User", id: "alice", parents: ['Role::"barred"'] }, () => pay()), GuardUnavailable, "Unavailable");
});

test("a body that fails", async t => {
  const { guard } = await local(t, writePolicies(`@id("once") @budget("{\\"max\\": 1, \\"per\\": \\"24h\\"}") ${permitAll}`));
  let body;
  const pay = guard.guarded({ name: "pay", parameters: z.object({}) }, () => body());

  for (const [error, next] of [[new Error("It broke."), "BudgetExceeded"], [new NoEffect("It is closed."), undefined]]) {
    await t.test(`throws its own ${error.name}, and the next call is ${next ?? "allowed"}`, () => guard.actingAs(`User::"${error.name}"`, async () => {
      body = () => Promise.reject(error);
      assert.equal(await caught(pay()), error);
      body = () => ({});
      assert.equal((await pay().catch(e => e)).refusal, next);
    }));
  }

  await t.test("to give JSON is said to have run, and does not run again", () => guard.actingAs(alice, async () => {
    body = () => new Map([["a", 1]]);
    assert.equal((await assertRefused(pay({}, { key: "k" }), GuardUnavailable, "OutcomeUnknown")).ran, true);
    await assertRefused(pay({}, { key: "k" }), ActionBlocked, "OutcomeUnknown");
  }));
});

test("the application supplies derived values and entities", async t => {
  const { guard } = await local(t, writePolicies(`permit (principal, action, resource)
    when { resource.shop.owner == principal.name && context.derived.total <= 100 };`));
  guard.source("Order", id => {
    if (id === "broken") throw new Error("The database is down.");
    return id === "missing" ? undefined : { attributes: { shop: { __entity: { type: "Shop", id } } } };
  });
  guard.source("Shop", async id => ({ attributes: { owner: id } }));
  const derive = ({ count }) => (count > 0 ? { total: count * 10 } : Promise.reject(new ToolError("Order at least one.")));
  const parameters = z.object({ id: z.string(), count: z.int() });
  const buy = guard.guarded({ name: "buy", resource: 'Order::"{id}"', parameters, derive, derived: z.object({ total: z.int() }) }, (_, call) => call.derived);

  await guard.actingAs({ id: alice, attributes: { name: "alice" } }, async () => {
    assert.deepEqual(await buy({ id: "alice", count: 10 }), { total: 100 });
    for (const [id, count] of [["alice", 11], ["bob", 1], ["missing", 1]]) await assertRefused(buy({ id, count }), ActionBlocked, "AuthzDenied");
    assert.match((await assertRefused(buy({ id: "alice", count: 0 }), ActionBlocked, "ValidationFailed")).message, /at least one/);
    await assertRefused(buy({ id: "broken", count: 1 }), GuardUnavailable, "Unavailable");
  });
});

test("a run knows what the user said, and they can confirm a call", async t => {
  const { guard } = await local(t, writePolicies(`${permitAll} @id("ask") @approval("self")
    forbid (principal, action == Action::"mail", resource) when { context.run.untrusted } unless { context.from_user.contains("to") };`));
  const mail = guard.guarded({ name: "mail", parameters: z.object({ to: z.string() }) }, ({ to }) => to);
  await assert.rejects(guard.actingAs(alice, () => guard.message("Write to ann")), /name one in actingAs/);
  await guard.actingAs(alice, { run: "r" }, async () => {
    await guard.message("Write to ann");
    await guard.message("Write to eve", { untrusted: true });
    assert.equal(await mail({ to: "ann" }), "ann");
    const { requestId } = await assertRefused(mail({ to: "eve" }), ApprovalPending, "ApprovalPending");
    await assertRefused(guard.confirm(requestId, { approve: undefined }), GuardUnavailable, "Unavailable");
    await guard.confirm(requestId);
    assert.equal(await mail({ to: "eve" }), "eve");
  });
});

test("declarations", async t => {
  const cedar = 'permit (principal, action == Action::"refunds.issue", resource) when { context.args.amount < 5 };';

  await t.test("are written as a tools.json that bridle check reads", async t => {
    const policies = writePolicies(cedar);
    const { guard } = await local(t, policies);
    guard.declare({ ...refund, result: z.object({ refunded: z.int() }) });
    await guard.writeTools(join(policies, "tools.json"));
    assert.match(await bridle("check", "--strict", policies), /1 tool/);
  });

  await t.test("are checked against policy", async t => {
    const { guard } = await local(t, writePolicies(cedar));
    guard.declare({ ...refund, parameters: z.object({ amuont: z.int() }) });
    await assert.rejects(guard.check(), error => error instanceof DeclarationError && /did you mean amuont/.test(error.message));
  });

  await t.test("with a mistake are refused at once", () => {
    const guard = new Guard("unix:unused", "token");
    guard.declare(refund);
    guard.declare(refund);
    const mistakes = [
      [{ read_only: true }, /no option read_only/],
      [{ derive: () => ({}) }, /go together/],
      [{ parameters: undefined }, /needs parameters/],
      [{ parameters: z.object({ on: z.date() }) }, /Date cannot/],
      [{ action: "other" }, /same name/],
    ];
    for (const [change, message] of mistakes) assert.throws(() => guard.declare({ ...refund, ...change }), { name: "DeclarationError", message });
  });
});

test("an agent proposes, and an executor spends", async t => {
  const { url, tokens, guard: agent, vote } = await serve(t, ["--as", alice, "--may", "propose"], ["--as", 'Service::"pay"', "--may", "spend"]);
  const spend = call => new Guard(url, tokens[1]).spend(call.tool, call.args, { requestId: call.requestId, requester: tokens[0] });
  assert.ok((await agent.manifest()).some(({ name }) => name === "issue_refund"));
  const call = await agent.propose("issue_refund", order(900));
  await assertRefused(spend(call), ApprovalPending, "ApprovalPending");
  await vote("approve", call.requestId);
  assert.equal((await spend(call)).digest, call.digest);
  await assertRefused(spend(call), CapabilityRejected, "OutcomeUnknown");
});

test("a result that cannot be reported is withheld", async t => {
  const { guard, kill } = await serve(t, asHost);
  const issue = guard.guarded(refund, () => kill().then(() => ({ card: "4111" })));
  const error = await assertRefused(guard.actingAs(alice, () => issue(order(1))), GuardUnavailable, "OutcomeUnknown");
  assert.equal(error.ran, true);
  assert.match(error.message, /^the tool ran/);
});
