// Governs the tools of the Vercel AI SDK, versions 6 and 7:
//
//   const governed = await govern(guard, tools, { issue_refund: { action: "refunds.issue" } });
//   await guard.actingAs(user, { run }, () => generateText({ model, messages, ...governed }));
import type { StandardSchemaV1 } from "@standard-schema/spec";
import { asSchema, gateway, jsonSchema, wrapLanguageModel } from "ai";
import type { InferToolInput, LanguageModel, LanguageModelMiddleware, ModelMessage, PrepareStepFunction, Schema, Tool, ToolSet } from "ai";
import { holdUntrustedText, keyOf, noSuchTool, pausedAt, userTexts } from "./ai-messages.js";
import { parse, type ToolOptions } from "./declaration.js";
import type { Ending, Proposal } from "./dispatch.js";
import { ActionBlocked, ApprovalPending, DeclarationError, GuardError, ToolError } from "./errors.js";
import type { Guard, ShownTool } from "./guard.js";
import { type Call, currentIdentity, type Identity } from "./identity.js";
import { decode, encode, isObject, type JsonObject } from "./json.js";

export interface GovernSettings<Tools extends ToolSet = ToolSet> {
  /** Is told of each call that pauses for Bridle's approval, with the id of its request. */
  onPending?: (call: Call, toolCallId: string) => unknown;
  /** Is told why a call failed or no tool is shown, which the model is not. The default is console.error. */
  onError?: (error: unknown) => void;
  /** The application's own prepareStep, which the governed one calls first. */
  prepareStep?: PrepareStepFunction<Tools>;
}

/** The settings to spread into those of generateText, streamText or a ToolLoopAgent. */
export interface Governed<Tools extends ToolSet = ToolSet> {
  tools: { [Name in keyof Tools]: Tool<JsonObject, unknown> };
  prepareStep: (step: { model: LanguageModel; messages: ModelMessage[] }) => Promise<{ model: LanguageModel }>;
}

interface Asked {
  toolCallId: string;
  messages: ModelMessage[];
  abortSignal?: AbortSignal;
}

type Request = Parameters<NonNullable<LanguageModelMiddleware["transformParams"]>>[0]["params"];

/** Declares tools, checks them against policy, and returns copies that run only as it allows. They serve any number of users. */
export async function govern<Tools extends ToolSet>(
  guard: Guard,
  tools: Tools,
  options: { [Name in keyof Tools]?: ToolOptions<InferToolInput<Tools[Name]>> } = {},
  settings: GovernSettings<Tools> = {},
): Promise<Governed<Tools>> {
  const stray = Object.keys(options).find(name => !Object.hasOwn(tools, name));
  if (stray) throw new DeclarationError(`there are options for ${stray}, but no such tool`);
  const governor = new Governor(guard, settings as GovernSettings);
  const copies: ToolSet = {};
  for (const [name, tool] of Object.entries(tools)) copies[name] = await governor.copy(name, tool, options[name] ?? {});
  await guard.check();
  return { tools: copies as Governed<Tools>["tools"], prepareStep: step => governor.prepareStep(step) };
}

class Governor {
  readonly #guard: Guard;
  readonly #settings: GovernSettings;
  readonly #options = new Map<string, ToolOptions<never>>();
  // These are the user's words that each actingAs has told its run.
  readonly #told = new WeakMap<Identity, Set<string>>();
  // A call that is refused before its pause stays refused, or it could run without the pause.
  readonly #refused = new WeakMap<object, unknown>();

  constructor(guard: Guard, settings: GovernSettings) {
    this.#guard = guard;
    this.#settings = { ...settings, onError: settings.onError ?? console.error };
  }

  async copy(name: string, tool: Tool, options: ToolOptions<never>): Promise<Tool> {
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- Version 6 has no other hook, and this one leaves toolApproval to the application.
    const { execute, needsApproval } = tool;
    if (!execute) throw new DeclarationError(`${name} has no execute, so nothing here could keep it from running`);
    const { dispatcher } = this.#guard;
    const schema = asSchema(tool.inputSchema);
    const parameters = await schema.jsonSchema;
    dispatcher.toolset.add({ ...options, name, description: typeof tool.description === "string" ? tool.description : undefined, parameters: { ...parameters } });
    this.#options.set(name, options);
    const own = standardOf(schema);

    const asks = async (args: unknown, asked: Asked): Promise<boolean> => {
      // Version 6 drops a resumed call unless it still needs approval. Whether it runs is for execute to ask.
      if (pausedAt(asked.messages, asked.toolCallId) >= 0) return true;
      const call = await dispatcher.decide(await this.#proposal(name, args, asked), "propose");
      if ("tell" in call) return false;
      if (call.pending) await this.#settings.onPending?.(call, asked.toolCallId);
      return call.pending || (typeof needsApproval === "function" ? needsApproval(await parse(own, call.args), asked as never) : needsApproval === true);
    };
    const serve = async (args: unknown, asked: Asked): Promise<Ending> => {
      if (isObject(args) && this.#refused.has(args)) throw this.#refused.get(args);
      let wasText = false as boolean;
      const ending = await dispatcher.serve(await this.#proposal(name, args, asked), own, async final => {
        const output = await lastOf(execute.call(tool, final, asked as never));
        const data = dataIn(output);
        wasText = data !== output;
        return data;
      });
      return wasText ? { ...ending, result: encode(ending.result) } : ending;
    };
    return {
      ...tool,
      // Policy completes and narrows the arguments before the tool's own schema sees them.
      inputSchema: jsonSchema(parameters),
      outputSchema: undefined,
      // eslint-disable-next-line @typescript-eslint/no-deprecated -- See above.
      needsApproval: (args: unknown, asked: Asked) => asks(args, asked).catch((error: unknown) => {
        if (isObject(args)) this.#refused.set(args, error);
        return false;
      }),
      execute: async (args: unknown, asked: Asked) => this.#output(tool, await serve(args, asked).catch(endingOf)),
    };
  }

  async #proposal(tool: string, args: unknown, { toolCallId, messages, abortSignal }: Asked): Promise<Proposal> {
    const who = currentIdentity();
    if (!isObject(args)) throw new ActionBlocked({ error: "ValidationFailed", detail: "The arguments must be an object." });
    if (isRounded(args)) throw new ActionBlocked({ error: "ValidationFailed", detail: "A number is too large to be read exactly. Send it as a string." });
    await this.#tell(who, messages);
    return { who, tool, args, key: keyOf(who, messages, toolCallId, tool, args), derive: this.#options.get(tool)?.derive, signal: abortSignal };
  }

  #output(tool: Tool, ending: Ending): unknown {
    const { tell, error } = ending;
    if ("error" in ending && ![ActionBlocked, ApprovalPending, ToolError].some(meant => error instanceof meant)) this.#settings.onError?.(error);
    if (!tool.toModelOutput) return isRounded(tell) ? encode(tell) : tell;
    // A tool that words its own results could make nothing of a refusal, which an error takes past it.
    if ("error" in ending) throw new Error(encode(tell), { cause: error });
    return ending.result;
  }

  async #tell(who: Identity, messages: ModelMessage[]): Promise<void> {
    const told = this.#told.get(who) ?? new Set();
    this.#told.set(who, told);
    // This is said each time, since a server that has lost its store would think that the run is trusted.
    if (holdUntrustedText(messages, this.#options)) await this.#guard.dispatcher.hear(who, "", true);
    for (const text of userTexts(messages)) {
      if (!told.has(text)) await this.#guard.dispatcher.hear(who, text, false);
      told.add(text);
    }
  }

  async prepareStep(step: Parameters<Governed["prepareStep"]>[0]): ReturnType<Governed["prepareStep"]> {
    const shown = await this.#tell(currentIdentity(), step.messages).then(() => this.#guard.manifest()).catch((error: unknown) => {
      this.#settings.onError?.(error);
      return [];
    });
    const own = await this.#settings.prepareStep?.(step as Parameters<PrepareStepFunction<ToolSet>>[0]);
    const named = own?.model ?? step.model;
    const model = typeof named === "string" ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(named) : named;
    // Hidden tools stay active, so that a call of one is refused and audited by Bridle. It is the request that leaves them out.
    const transformParams = ({ params }: { params: Request }): Promise<Request> => Promise.resolve(this.#narrow(params, shown));
    return { ...own, model: wrapLanguageModel({ model, middleware: { transformParams } }) };
  }

  #narrow(request: Request, shown: ShownTool[]): Request {
    const tools = request.tools?.flatMap(tool => {
      const own = shown.find(({ name }) => name === tool.name);
      if (!this.#options.has(tool.name)) return tool;
      return own ? { ...tool, ...(own.description && { description: own.description }), inputSchema: JSON.parse(encode(own.parameters)) as JsonObject } : [];
    });
    const prompt = request.prompt.map(message => message.role !== "tool" ? message : {
      ...message,
      content: message.content.map(part => part.type === "tool-result" && part.output.type === "error-text"
        ? { ...part, output: { ...part.output, value: part.output.value.replace(noSuchTool, "$1") } } : part),
    });
    return { ...request, prompt, ...(tools?.length ? { tools } : { tools: undefined, toolChoice: undefined }) };
  }
}

function endingOf(error: unknown): Ending {
  if (error instanceof GuardError) return { tell: error.tell, error };
  return { tell: { error: "Unavailable", detail: "The call could not be checked, so it did not run." }, error };
}

function standardOf(schema: Schema): StandardSchemaV1 {
  const validate = async (value: unknown): Promise<StandardSchemaV1.Result<unknown>> => {
    const parsed = (await schema.validate?.(value)) ?? { success: true, value };
    return parsed.success ? { value: parsed.value } : { issues: [{ message: parsed.error.message }] };
  };
  return { "~standard": { version: 1, vendor: "ai", validate } };
}

/** Takes the last value of a tool that streams, since policy has seen none of those before it. */
async function lastOf(output: unknown): Promise<unknown> {
  if (!isObject(output) || !(Symbol.asyncIterator in output)) return output;
  let last: unknown;
  for await (const value of output as AsyncIterable<unknown>) last = value;
  return last;
}

/** Reads text that holds JSON, so that policy can hide parts of it. */
function dataIn(output: unknown): unknown {
  try {
    return typeof output === "string" && /^\s*[[{]/.test(output) ? decode(output) : output;
  } catch {
    return output;
  }
}

/** Reports whether a value has a number that the SDK's own JSON has rounded, or would. */
function isRounded(value: unknown): boolean {
  if (typeof value === "number") return Math.abs(value) > Number.MAX_SAFE_INTEGER;
  if (Array.isArray(value) || isObject(value)) return Object.values(value).some(isRounded);
  return typeof value === "bigint" || (typeof value === "object" && value !== null);
}
