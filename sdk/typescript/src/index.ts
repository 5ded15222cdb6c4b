// Puts an application's tool calls to Bridle's policy. No policy is decided here: every call goes to `bridle serve`.
export type { Declaration, Schema, ToolOptions } from "./declaration.js";
export { ActionBlocked, ApprovalPending, CapabilityRejected, DeclarationError, GuardError, GuardUnavailable, NoEffect, ToolError } from "./errors.js";
export { Guard } from "./guard.js";
export type { ApprovalRequest, CallOptions, Filtered, GuardOptions, LocalOptions, ShownTool, SpendOptions, WaitOptions } from "./guard.js";
export type { Call, Entity, Principal, Uid } from "./identity.js";
