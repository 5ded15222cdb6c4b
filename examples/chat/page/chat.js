const [log, form, input, button] = ["main", "form", "input", "button"].map((tag) => document.querySelector(tag));
const calls = new Map(); // each call's line, by id
let reply; // the line that the model is writing
let running; // aborts the run

// Everything is shown through textContent, so that a model's text stays text.
function line(className, textContent) {
  return log.appendChild(Object.assign(document.createElement("p"), { className, textContent }));
}

function show({ kind, text = "", tool, call_id, outcome, narrowed }) {
  if (kind === "thought") return;
  if (kind === "text") (reply ??= line("model", "")).append(text);
  if (kind === "answer") (reply ?? line("model", "")).textContent = text;
  if (kind === "discard") reply?.remove();
  if (kind === "user" || kind === "error") line(kind, text);
  if (kind === "call" || kind === "waiting" || kind === "result") {
    if (!calls.has(call_id)) calls.set(call_id, line("call", ""));
    calls.get(call_id).textContent = `${tool}: ${outcome ?? (kind === "call" ? "…" : kind)}${narrowed ? `, narrowed ${narrowed.join(", ")}` : ""}`;
  }
  if (kind !== "text") reply = undefined;
  log.scrollTop = log.scrollHeight;
}

async function follow(request) {
  running = new AbortController();
  button.textContent = "Stop";
  try {
    const response = await fetch("/messages", { ...request, signal: running.signal });
    if (!response.ok) throw new Error(await response.text());
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
      const lines = (rest + chunk.value).split("\n");
      rest = lines.pop();
      lines.forEach((json) => show(JSON.parse(json)));
    }
  } catch (error) {
    show({ kind: "error", text: running.signal.aborted ? "Stopped." : error.message.trim() });
  }
  running = undefined;
  button.textContent = "Send";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) return running.abort();
  if (!input.value.trim()) return;
  show({ kind: "user", text: input.value });
  follow({ method: "POST", body: input.value });
  input.value = "";
});

follow({});
