// Runs the job on standard input with the official TypeScript client, of the
// major version given, and prints the tools' names and each call's result.
import { readFileSync } from "node:fs";

const job = JSON.parse(readFileSync(0, "utf8"));
const modules = {
  1: ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"],
  2: ["client", "client/stdio"],
}[process.argv[2]];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))));

const client = new sdk.Client({ name: "peer", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(
  job.url
    ? new sdk.StreamableHTTPClientTransport(new URL(job.url), { requestInit: { headers: { Authorization: `Bearer ${job.token}` } } })
    : new sdk.StdioClientTransport({ command: job.command[0], args: job.command.slice(1) }),
);
const tools = (await client.listTools()).tools.map((tool) => tool.name);
const results = [];
for (const call of job.calls ?? []) {
  results.push(await client.callTool(call));
}
await client.close();
console.log(JSON.stringify({ tools, results }));
