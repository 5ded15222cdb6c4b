// Guards on the real bridle, each with a store of its own.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Guard } from "bridle-guard";

export const alice = 'User::"alice"';
export const bob = 'User::"bob"';
export const run = promisify(execFile);
export const inRepository = path => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
export const deskPolicies = inRepository("sdk/testdata/policies");
export const bridle = async (...args) => (await run(process.env.BRIDLE_BINARY, args)).stdout;

// The servers' logs would bury the results.
const logError = console.error;
console.error = (first, ...rest) => String(first).startsWith("bridle: ") || logError(first, ...rest);

const scratch = mkdtempSync(join(tmpdir(), "bridle-test-"));
after(() => rmSync(scratch, { recursive: true, force: true }));
export const newFolder = () => mkdtempSync(join(scratch, "t"));

export function writePolicies(cedar) {
  const policies = join(newFolder(), "policies");
  mkdirSync(policies);
  writeFileSync(join(policies, "test.cedar"), cedar);
  return policies;
}

/** A vote is cast by another process, on the same store. */
const voter = (policies, store) => (verb, id) =>
  bridle("approvals", verb, "--policies", policies, "--store", store, "--as", 'User::"dana"', ...(verb === "deny" ? ["--reason", "No."] : []), id);

export async function local(t, policies = deskPolicies, store = join(newFolder(), "bridle.db")) {
  const guard = await Guard.local(policies, { store });
  t.after(() => guard.close());
  return { guard, store, vote: voter(policies, store) };
}

/** Starts a server on the desk's policies. */
export async function start(t, ...flags) {
  const child = spawn(process.env.BRIDLE_BINARY, ["serve", "--policies", deskPolicies, "--exit-with-stdin", "--json", ...flags], { stdio: ["pipe", "pipe", "ignore"] });
  const ended = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await ended;
  };
  t.after(kill);
  return { url: JSON.parse((await once(createInterface(child.stdout), "line"))[0]).url, kill };
}

/** Starts a server on a port, with a token for each list of flags. */
export async function serve(t, ...holders) {
  const [tokensFile, store] = ["tokens.yaml", "bridle.db"].map(name => join(newFolder(), name));
  const tokens = [];
  for (const flags of holders) tokens.push(JSON.parse(await bridle("serve", "token", "--json", "--tokens", tokensFile, ...flags)).token);
  const { url, kill } = await start(t, "--tokens", tokensFile, "--store", store, "--listen", "127.0.0.1:0");
  return { url, tokens, kill, guard: new Guard(url, tokens[0]), vote: voter(deskPolicies, store) };
}

export const asHost = ["--as", 'Host::"test"', "--may", "host"];

/** Asserts that a value has all that a part has. Lists must be as long as each other. */
export function assertHas(value, part, path = "it") {
  if (typeof part !== "object" || part === null) return assert.equal(value, part, `${path} is ${String(value)}, and not ${part}`);
  assert.ok(typeof value === "object" && value !== null, `${path} is ${String(value)}`);
  if (Array.isArray(part)) assert.equal(value.length, part.length, `the length of ${path}`);
  for (const name of Object.keys(part)) assertHas(value[name], part[name], `${path}.${name}`);
}
