// Signs in, picks the view that the address names, and keeps it up to date.
import { Failure, api, kept, nullOn, session } from "./api.js";
import { $, say } from "./dom.js";
import { entity, text } from "./exact.js";
import { operations } from "./operations.js";
import { requests } from "./requests.js";

/**
 * @typedef {object} View
 * @property {HTMLElement} node
 * @property {string} title
 * @property {(name: string, parameters?: Record<string, string>) => void} open forgets all that was shown.
 * @property {() => Promise<() => void>} load fetches, and returns what draws the result.
 * @property {() => number} pause is the milliseconds until the next load.
 */

/** @type {View} */
let view;
// Counts refreshes, moves and sign-outs, so that an answer from before one is dropped.
let epoch = 0;
let timer;
// Whether the viewer is an operator, once that is known.
let operates;
// Where somebody whose session has ended signs in again, if not by token.
let signInURL;
// The time before which the requests are not counted again.
let nextCount = 0;

function entitle() {
  document.title = $("count").hidden ? view.title : `(${$("count").textContent}) ${view.title}`;
}

/** A count has the server judge every request, so nothing waits for one, and a slow one is asked for less often. */
async function recount() {
  const start = performance.now(), { me } = session;
  if (start < nextCount) return;
  nextCount = Infinity;
  const answer = await api("v2/requests/count?view=waiting").catch(() => null); // the next refresh tells of any trouble
  nextCount = start + 10 * (performance.now() - start);
  if (!answer || me !== session.me) return;
  say($("count"), Number(answer.count) > 0 && Number(answer.count).toLocaleString());
  entitle();
}

/** Opens #/name?parameters, or else the request whose id follows the #. */
function route() {
  const hash = location.hash.slice(1) || "/waiting";
  const [, name, query] = /^\/(waiting|decided|all|operations)(?:\?(.*))?$/.exec(hash) ?? [];
  view = name === "operations" ? operations : requests;
  view.open(name ?? hash, name && Object.fromEntries(new URLSearchParams(query)));
  for (const other of [requests, operations]) other.node.hidden = other !== view || !session.me;
  for (const tab of $("tabs").children) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  $("loading").hidden = !$("signed-out").hidden;
  entitle();
}

/** Starts afresh for a principal, or for nobody. */
function become(principal) {
  session.me = principal;
  kept.set("token", principal && session.token);
  operates = undefined;
  $("me").replaceChildren(principal && entity(principal));
  $("tabs").hidden = !principal;
  $("signed-out").hidden = Boolean(principal);
  $("sign-out").hidden = !principal || !session.token && !session.signOutURL;
  $("operations-tab").hidden = $("count").hidden = true;
  requests.open("waiting", {});
  operations.open("operations", {});
  route();
}

function signOut(message) {
  epoch++;
  clearTimeout(timer);
  const interrupted = Boolean(session.me && message);
  session.token = "";
  become("");
  $("trouble").hidden = true;
  $("token-form").hidden = Boolean(signInURL);
  Object.assign($("sign-in-link"), { hidden: !signInURL, href: signInURL ?? "" });
  say($("refused"), message);
  // Somebody who was interrupted may still be typing, and those keys are no token.
  $(interrupted ? "refused" : signInURL ? "sign-in-link" : "token").focus();
}

function showTrouble(error) {
  const ended = error.status === 401;
  say($("trouble").firstElementChild, ended ? "Your session has ended. What you have typed is kept."
    : [text(error.message), session.me && error.passing && " What you see may be out of date."]);
  $("trouble").hidden = $("retry").hidden = $("sign-in-again").hidden = false;
  $(ended ? "retry" : "sign-in-again").hidden = true;
}

/** Returns what draws the page as it now is. */
async function load(started) {
  const who = await api("v2/me");
  if (who.may !== "vote") throw Object.assign(new Failure(`That credential may ${who.may}, but not vote. Use a person’s own.`, 401), { unfit: true });
  if (started !== epoch) return null;
  if (who.principal !== session.me) {
    const signingIn = !$("signed-out").hidden;
    become(who.principal);
    if (signingIn) $("main").focus();
  }
  const [draw, board] = await Promise.all([
    // A tab that is out of sight needs only the count in its title.
    document.hidden && $("loading").hidden ? null : view.load(),
    operates ?? api("v2/suspensions").catch(nullOn(403)),
  ]);
  return () => {
    operates = Boolean(board);
    $("operations-tab").hidden = !operates;
    recount();
    draw?.();
  };
}

const writing = () => [...document.querySelectorAll("textarea")].some(field => field.checkVisibility() && (field.value || field === document.activeElement));

async function refresh() {
  const started = ++epoch;
  clearTimeout(timer);
  try {
    const draw = await load(started);
    if (started !== epoch) return;
    draw();
    $("trouble").hidden = true;
  } catch (error) {
    if (started !== epoch) return;
    signInURL = error.signIn;
    if (error.status === 401 && !writing()) {
      return signOut(error.unfit ? error.message : session.me ? "Your session has ended." : session.token && "That token is wrong or has expired.");
    }
    showTrouble(error);
  }
  $("loading").hidden = true;
  timer = setTimeout(refresh, $("trouble").hidden ? view.pause() : 5000);
}

$("token-form").onsubmit = event => {
  event.preventDefault();
  session.token = $("token").value.trim();
  $("token").value = "";
  if (/^[!-~]+$/.test(session.token)) refresh();
  else signOut("That is not a token.");
};
$("sign-out").onclick = () => {
  kept.clear();
  if (session.signOutURL) fetch(session.signOutURL, { method: "POST" }).then(() => location.reload(), refresh);
  else signOut();
};
$("sign-in-again").onclick = () => signOut("Your session has ended.");
$("retry").onclick = refresh;
addEventListener("stale", () => session.me && refresh());
document.addEventListener("visibilitychange", () => session.me && !document.hidden && refresh());
addEventListener("hashchange", () => {
  route();
  scrollTo(0, 0);
  if (document.activeElement === document.body || !document.activeElement.checkVisibility()) $("main").focus({ preventScroll: true });
  if ($("signed-out").hidden) refresh();
});

// A sign-in elsewhere comes back without the part of the address that names a request.
$("sign-in-link").onclick = () => kept.set("link", location.hash);
if (kept.get("link") && !location.hash) history.replaceState(null, "", kept.get("link"));
kept.set("link", "");

route();
refresh();
