import { randomUUID } from "node:crypto";
import { writeFile } from "node:fs/promises";
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { stringify } from "lossless-json";
import type { Declaration, Schema } from "./declaration.js";
import { callOf, Dispatcher, type Proposal, refusal, type Source } from "./dispatch.js";
import { ActionBlocked, ApprovalPending, CapabilityRejected, GuardUnavailable } from "./errors.js";
import { type Call, currentIdentity, identities, type Principal, type Uid } from "./identity.js";
import { decode, encode, hash, type JsonObject } from "./json.js";
import { LocalServer } from "./local.js";
import { bearer, Connection, type Sending, success, type Transport } from "./transport.js";

export interface GuardOptions {
  /** The milliseconds that a request may take. The default is 30,000. */
  timeout?: number;
}

export interface LocalOptions extends GuardOptions {
  /** A SQLite file or a PostgreSQL URL. The default is bridle.db. */
  store?: string;
  /** More flags of `bridle serve`, such as `["--audit=audit.jsonl"]`. */
  flags?: string[];
}

export interface CallOptions {
  /** Names the call: a write runs once for each name, user and run. Without one, each call is new. */
  key?: string;
  signal?: AbortSignal;
}

export interface WaitOptions {
  /** The milliseconds to wait for people to decide. */
  wait?: number;
  signal?: AbortSignal;
}

export interface SpendOptions {
  /** The one approval that the call may spend. */
  requestId?: string;
  /** For an executor, the token of the agent that proposed the call. */
  requester?: string;
  signal?: AbortSignal;
}

/** A request for approval, with every member that the HTTP API gives it. */
export interface ApprovalRequest extends JsonObject {
  request_id: string;
  status: "pending" | "approved" | "denied" | "withdrawn" | "expired" | "spent";
  tool: string;
  args: JsonObject;
}

/** A tool as a model is shown it, with the user's own bounds. */
export interface ShownTool {
  name: string;
  description?: string;
  parameters: JsonObject;
}

/** A result that has been through JSON and through policy, which may have hidden any of its fields. */
export type Filtered<T> = T extends { toJSON(): infer Json } ? Json
  : T extends readonly (infer Item)[] ? Filtered<Item>[]
  : T extends object ? { [Name in keyof T]?: Filtered<T[Name]> }
  : unknown extends T ? T
  : undefined extends T ? null
  : T;

type Input<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferInput<S> : JsonObject;
type Output<S> = S extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<S> : JsonObject;

const longestPoll = 30_000;

/** Puts calls to Bridle. One guard serves any number of users at once. Any error means "do not act". */
export class Guard {
  /** @internal */
  readonly dispatcher: Dispatcher;
  readonly #transport: Transport;
  readonly #derivers = new Map<string, Proposal["derive"]>();
  readonly #spent = new WeakMap<Call, Proposal>();

  /** Uses a `bridle serve` that is running, at an http or https URL or at unix:PATH. */
  constructor(url: string, token: string, options?: GuardOptions);
  /** @internal */
  constructor(server: LocalServer);
  constructor(server: string | LocalServer, token = "", options: GuardOptions = {}) {
    this.#transport = server instanceof LocalServer ? server : new Connection(server, token, options.timeout);
    this.dispatcher = new Dispatcher(this.#transport);
  }

  /** Starts a private `bridle serve` on a policy directory. It ends with this process. */
  static async local(policies: string, { store = "bridle.db", flags = [], timeout }: LocalOptions = {}): Promise<Guard> {
    const guard = new Guard(new LocalServer([`--policies=${policies}`, `--store=${store}`, ...flags], timeout));
    await guard.dispatcher.isHost().catch(async (error: unknown) => {
      await guard.close();
      throw error;
    });
    return guard;
  }

  /** Makes the calls within fn for a user, or for nobody, and in the conversation that `run` names. */
  actingAs<T>(principal: Uid | Principal | null | undefined, fn: () => T): T;
  actingAs<T>(principal: Uid | Principal | null | undefined, options: { run?: string }, fn: () => T): T;
  actingAs<T>(principal: Uid | Principal | null | undefined, ...rest: [() => T] | [{ run?: string }, () => T]): T {
    const [{ run }, fn] = rest.length === 1 ? [{ run: undefined }, rest[0]] : rest;
    if (typeof principal === "string" && !principal.includes('::"')) {
      throw new TypeError(`${JSON.stringify(principal)} has no type: write it as 'User::"ann"' or as { type: "User", id: "ann" }`);
    }
    const isUid = typeof principal === "string" || (!!principal && "type" in principal);
    return identities.run({ principal: isUid ? { id: principal } : principal ?? undefined, run, call: this.call }, fn);
  }

  /** The user whom calls are being made for. */
  get principal(): Principal | undefined {
    return currentIdentity().principal;
  }

  /** The call whose body is running. */
  get call(): Call | undefined {
    return currentIdentity().call;
  }

  /** Declares a tool that has no body here. */
  declare<S extends Schema>(declaration: Declaration<Input<S>, S>): void {
    this.dispatcher.toolset.add(declaration);
    this.#derivers.set(declaration.name, declaration.derive);
  }

  /** Gives the function that finds the application's entities of one type by their ids. */
  source(type: string, find: Source): void {
    this.dispatcher.sources.set(type, find);
  }

  /** Declares a tool. Its body runs only as policy allows, with the final arguments, and the caller gets what policy leaves of the result. */
  guarded<S extends Schema, Result>(
    declaration: Declaration<Input<S>, S>,
    body: (args: Output<S>, call: Call) => Result,
  ): (args?: Partial<Input<S>>, options?: CallOptions) => Promise<Filtered<Awaited<Result>>> {
    this.declare(declaration);
    return async (args, options) => {
      const proposal = { ...this.#proposal(declaration.name, args, options), derive: declaration.derive };
      const ending = await this.dispatcher.serve(proposal, declaration.parameters, body);
      if ("error" in ending) throw ending.error;
      return ending.result as Filtered<Awaited<Result>>;
    };
  }

  /** Checks the declared tools against policy now, and not at the first call. */
  async check(): Promise<void> {
    await this.dispatcher.toolset.declare();
  }

  /** Writes the declarations as a tools.json, for `bridle check`. */
  async writeTools(path: string): Promise<void> {
    await writeFile(path, `${stringify(decode(encode(this.dispatcher.toolset.file())), null, 2) ?? ""}\n`);
  }

  /** Returns the tools that the user could call in the run as it stands. */
  async manifest({ signal }: Pick<CallOptions, "signal"> = {}): Promise<ShownTool[]> {
    const { tools } = await this.dispatcher.toolset.send("/v2/manifest", await this.dispatcher.scope(currentIdentity()), signal);
    return (tools ?? []) as ShownTool[];
  }

  /** Tells the run what the user has typed, or that an outsider's text has entered it. */
  async message(text: string, { untrusted = false }: { untrusted?: boolean } = {}): Promise<void> {
    const who = currentIdentity();
    if (who.principal && !who.run) throw new TypeError("a message is for a run: name one in actingAs");
    await this.dispatcher.hear(who, text, untrusted);
  }

  /** Asks what policy makes of a call, and opens a request if it needs approval. This is no leave to act. */
  propose(tool: string, args: JsonObject, { signal }: Pick<CallOptions, "signal"> = {}): Promise<Call> {
    return this.#decideNew(this.#proposal(tool, args, { signal }), "propose");
  }

  /** Proposes a call, and waits for any approval that it needs. The result is ready to be spent. */
  async require(tool: string, args: JsonObject, options: WaitOptions = {}): Promise<Call> {
    const call = await this.propose(tool, args, options);
    if (!call.pending || !call.requestId) return call;
    const { status } = await this.status(call.requestId, options);
    const detail = `The request for approval is ${status}.`;
    if (status === "approved") return { ...call, pending: false };
    if (status === "pending") throw new ApprovalPending({ error: "ApprovalPending", detail, _authz: { request_id: call.requestId } }, call.requestId);
    if (status === "denied") throw new ActionBlocked({ error: "ApprovalDenied", detail });
    throw new CapabilityRejected({ error: status === "spent" ? "OutcomeUnknown" : "ApprovalDenied", detail });
  }

  /** Takes a call's approval and budgets. Then act once, on the arguments returned. A host then calls `report`, and an executor does not. */
  async spend(tool: string, args: JsonObject, { requestId, requester, signal }: SpendOptions = {}): Promise<Call> {
    if (requester === undefined) {
      const proposal = { ...this.#proposal(tool, args, { signal }), requestId };
      const call = await this.#decideNew(proposal, "run");
      this.#spent.set(call, proposal);
      return call;
    }
    const reply = await this.#transport.send("/v1/spend", { tool, args, request_id: requestId }, { headers: { "bridle-requester": bearer(requester) }, signal });
    if ([403, 409, 422].includes(reply.status) && reply.body.error !== "WrongCredential") throw refusal(reply.body, requestId);
    if (success(reply).spent !== true) throw new GuardUnavailable("the answer does not say that the call is spent");
    return callOf(reply.body, tool, args);
  }

  /** Reports the result of a call that was spent, or its error, and returns what a model may be told of it. */
  async report(call: Call, result?: unknown, { error }: { error?: unknown } = {}): Promise<JsonObject> {
    const proposal = this.#spent.get(call);
    if (!proposal) throw new TypeError("report needs the call that a host's spend has returned");
    return (await this.dispatcher.report(proposal, result, error === undefined ? undefined : { error })).tell;
  }

  /** Returns one of the user's requests for approval, once it is not pending or the wait is over. */
  async status(requestId: string, { wait = 0, signal }: WaitOptions = {}): Promise<ApprovalRequest> {
    for (const end = Date.now() + wait; ; ) {
      const held = Math.min(Math.max(end - Date.now(), 0), longestPoll);
      const request = await this.#ask(requestId, "wait", { wait: Math.ceil(held / 1000) }, { held: held + 1000, signal });
      if (request.status !== "pending" || !(Date.now() < end)) return request;
    }
  }

  /** Gives the user's own answer to a request under `@approval("self")`. */
  confirm(requestId: string, { approve }: { approve: boolean } = { approve: true }): Promise<ApprovalRequest> {
    return this.#ask(requestId, "confirm", { approve });
  }

  /** Ends one of the user's requests. */
  withdraw(requestId: string): Promise<ApprovalRequest> {
    return this.#ask(requestId, "withdraw", {});
  }

  /** Stops a local server. Every later call is refused. */
  close(): Promise<void> {
    return this.#transport.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #proposal(tool: string, args: unknown, { key, signal }: CallOptions = {}): Proposal {
    return { who: currentIdentity(), tool, args: args ?? {}, key: key ? hash([tool, key]) : randomUUID(), signal, derive: this.#derivers.get(tool) };
  }

  async #decideNew(proposal: Proposal, mode: "propose" | "run"): Promise<Call> {
    const call = await this.dispatcher.decide(proposal, mode);
    if ("tell" in call) throw new GuardUnavailable("the server says that a new call has already run");
    return call;
  }

  async #ask(requestId: string, verb: string, body: JsonObject, sending?: Sending): Promise<ApprovalRequest> {
    if (!/^[\w-]+$/.test(requestId)) throw new ActionBlocked({ error: "NoRequest", detail: "That is not the id of a request." });
    const { principal } = await this.dispatcher.scope(currentIdentity());
    const reply = await this.#transport.send(`/v2/requests/${requestId}/${verb}`, { principal, ...body }, sending);
    if (["NoRequest", "RequestClosed", "AuthzDenied"].includes(String(reply.body.error))) throw refusal(reply.body);
    if (success(reply).request_id !== requestId) throw new GuardUnavailable("the answer is not about the request that was asked for");
    return reply.body as ApprovalRequest;
  }
}
