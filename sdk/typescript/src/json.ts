// JSON in which numbers keep every digit.
import { createHash } from "node:crypto";
import { isLosslessNumber, isSafeNumber, LosslessNumber, parse, splitNumber } from "lossless-json";

export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value) && !isLosslessNumber(value);
}

/** Reads JSON. A number that a double would round is a bigint if it is whole, and else a LosslessNumber. */
export function decode(text: string): unknown {
  // Only a number with 16 digits or an exponent can need the slower parser.
  if (!/[\d.]{16}|\d[eE][-+]?\d+\s*(?:[,\]}]|$)/.test(text)) return JSON.parse(text);
  return parse(text, null, digits => {
    if (/^-?\d+$/.test(digits)) return Number.isSafeInteger(Number(digits)) ? Number(digits) : BigInt(digits);
    return isSafeNumber(digits) ? Number(digits) : new LosslessNumber(digits);
  });
}

/** Writes JSON, and refuses the values that JSON.stringify would turn into something else. */
export function encode(value: unknown): string {
  return write(value, false) ?? "null";
}

/** Replaces each half of a surrogate pair, such as `slice` leaves, which the server would refuse. */
export function wellFormed(value: JsonObject): JsonObject {
  return decode(encode(value).replace(/\\(?:\\|(ud[89a-f]..))/g, (escape, half) => (half ? "\ufffd" : escape))) as JsonObject;
}

/** The SHA-256 of a value's canonical JSON, as docs/reference/http-api.md defines it. */
export function hash(value: unknown): string {
  return createHash("sha256").update(write(value, true) ?? "null").digest("hex");
}

function write(given: unknown, canonical: boolean): string | undefined {
  const value = hasToJSON(given) ? given.toJSON() : given;
  if (typeof value === "number" && !Number.isFinite(value)) throw new TypeError(`${String(value)} has no form in JSON`);
  if (typeof value === "number" || typeof value === "bigint" || isLosslessNumber(value)) {
    return canonical ? plainDecimal(value.toString()) : value.toString();
  }
  if (Array.isArray(value)) return `[${Array.from(value, item => write(item, canonical) ?? "null").join(",")}]`;
  if (!isObject(value)) return JSON.stringify(value);
  if (Symbol.iterator in value) throw new TypeError(`a ${value.constructor.name} has no form in JSON: use an array or a plain object`);
  const names = Object.keys(value);
  if (canonical) names.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  const members = names.flatMap(name => {
    const text = write(value[name], canonical);
    return text === undefined ? [] : `${JSON.stringify(name)}:${text}`;
  });
  return `{${members.join(",")}}`;
}

function hasToJSON(value: unknown): value is { toJSON(): unknown } {
  return isObject(value) && typeof value.toJSON === "function";
}

function plainDecimal(number: string): string {
  const { sign, digits, exponent } = splitNumber(number);
  if (digits === "0") return "0";
  if (exponent < 0) return `${sign}0.${"0".repeat(-exponent - 1)}${digits}`;
  const fraction = digits.slice(exponent + 1);
  return sign + digits.slice(0, exponent + 1).padEnd(exponent + 1, "0") + (fraction && `.${fraction}`);
}

/** Gives each whole number of a value that has been through JSON the type that it has in the original: bigint or number. */
export function typedLike(value: unknown, original: unknown): unknown {
  if (typeof original === "bigint" && Number.isInteger(value)) return BigInt(value as number);
  if ((typeof value === "bigint" || isLosslessNumber(value)) && Number(value.toString()) === original) return original;
  if (Array.isArray(value) && Array.isArray(original)) return value.map((item, i) => typedLike(item, original[i]));
  if (!isObject(value) || !isObject(original)) return value;
  return Object.fromEntries(Object.entries(value).map(([name, member]) => [name, typedLike(member, original[name])]));
}
