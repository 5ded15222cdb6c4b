// Reads and shows JSON as exactly what it is. No text ever becomes markup.

/** A number, kept as it was written: a JavaScript number would round it. */
class Digits {
  constructor(text) { this.text = text; }
  toString() { return this.text; }
}

/** JSON.parse, but with every number as Digits. */
export function parse(text) {
  // Each string and number becomes a string whose first letter says which it was.
  const tagged = text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g,
    token => token[0] === '"' ? `"s${token.slice(1)}` : `"n${token}"`);
  const untag = v => {
    if (typeof v === "string") return v[0] === "n" ? new Digits(v.slice(1)) : v.slice(1);
    if (Array.isArray(v)) return v.map(untag);
    if (v && typeof v === "object") return Object.fromEntries(Object.entries(v).map(([name, item]) => [name.slice(1), untag(item)]));
    return v;
  };
  return untag(JSON.parse(tagged));
}

/** Makes an element from "tag.class.class". Strings become text, and falsy children are skipped. */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

// What does not print or prints as a blank, other than a plain space.
const hidden = /[^\p{L}\p{M}\p{N}\p{P}\p{S} ]|[\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** Shows untrusted text, with each hidden character as a badge that text cannot imitate. */
export function text(s) {
  const node = el("bdi");
  node.dir = "ltr";
  let done = 0;
  for (const { 0: char, index } of s.matchAll(hidden)) {
    const code = "U+" + char.codePointAt(0).toString(16).toUpperCase().padStart(4, "0");
    const name = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[char];
    node.append(s.slice(done, index), name ? el("mark.spacing", name) : el("mark", code));
    if (char === "\n") node.append(el("br"));
    done = index + char.length;
  }
  node.append(s.slice(done));
  return node;
}

/** Shows a JSON value whole. Each string has a box, so that its quotes and spaces cannot pass for structure. */
export function value(v) {
  if (typeof v === "string") return el("span.string", text(v));
  if (v === null || typeof v === "boolean" || v instanceof Digits) return el("span.literal", String(v));
  const entries = Object.entries(v);
  if (entries.length === 0) return el("span.literal", Array.isArray(v) ? "[]" : "{}");
  return el("div.nested", entries.map(([name, item]) =>
    el("div", el("span.key", Array.isArray(v) ? `[${name}]` : [text(name), ":"]), " ", value(item))));
}

/** Returns what a reader could miss in a value, in words. */
export function cautions(v, found = new Set()) {
  if (typeof v === "string") {
    if (v.replace(/[\n\r\t]/g, "").search(hidden) >= 0) found.add("has hidden characters");
    const mixed = word => /\p{sc=Latin}/u.test(word) && /[\p{sc=Cyrillic}\p{sc=Greek}]/u.test(word);
    if (v.match(/\p{L}+/gu)?.some(mixed)) found.add("mixes alphabets");
  } else if (v && typeof v === "object") {
    for (const part of Object.entries(v).flat()) cautions(part, found);
  }
  return found;
}

/** Shows User::"alice" with its id foremost. */
export function entity(uid) {
  const at = uid.indexOf('::"');
  return el("span.entity", el("span.type", text(uid.slice(0, at))), " ", el("b", text(uid.slice(at + 3, -1))));
}
