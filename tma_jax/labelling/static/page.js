// Switches between the views, and keeps in touch with the server.

import { AUDIT, showAudit } from "./audit.js";
import { byId } from "./elements.js";
import { history } from "./history.js";
import { clearMessages } from "./messages.js";
import { chooseNobody, chosenImages, enterPeople, people } from "./overview.js";
import { hasQuestion, loadQuestion, MOST_USEFUL, showing } from "./questions.js";
import { checkConnection, request } from "./server.js";
import { showStatus } from "./status.js";

const POLL_MS = 1000;
// For each link of the header, the element that it shows, and what happens on entering it and
// when the workspace changes.
const VIEWS = {
  questions: { shows: "questions", enter: () => loadQuestion(MOST_USEFUL) },
  people: { shows: "people", enter: enterPeople, follow: people.follow },
  history: { shows: "history", enter: history.enter, follow: history.follow },
  audit: { shows: "audit", enter: showAudit, follow: showAudit },
  auditing: { shows: "questions", enter: () => loadQuestion(AUDIT) },
  finish: { shows: "finish", enter: () => refresh() },
};
let questionsLeft = true;
let followed = null; // the last change of the workspace that the view shows

// An address is a view, or a view and what it is to show, as in #people/person_7.
const hashParts = () => location.hash.slice(1).split("/");
const chosen = () => (Object.hasOwn(VIEWS, hashParts()[0]) ? hashParts()[0] : "questions");
const isAsking = () => VIEWS[chosen()].shows === "questions";

function showView() {
  const ranOut = chosen() === "questions" && !questionsLeft;
  const name = ranOut ? "finish" : VIEWS[chosen()].shows;
  for (const view of document.querySelectorAll("[data-view]")) view.hidden = view.dataset.view !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = String(`#${chosen()}`.startsWith(link.hash));
  byId("ending").textContent = `${ranOut ? "Nothing more is worth asking. " : ""}Your answers are saved.`;
  byId("payoff").hidden = name !== "questions";
}

function enterView() {
  clearMessages();
  questionsLeft ||= chosen() === "questions"; // until the server says otherwise
  showView();
  VIEWS[chosen()].enter(hashParts()[1]);
}

async function takeInChanges() {
  const status = await request("status", { parameters: { showing: isAsking() ? showing() : chosenImages() } });
  showStatus(status);
  if (status.erased && isAsking()) {
    byId("large").close();
    await loadQuestion();
  } else if (status.erased) chooseNobody();
  if (status.change !== followed && (await VIEWS[chosen()].follow?.())) followed = status.change;
}

let refreshing = false;
async function refresh() {
  if (refreshing) return;
  refreshing = true;
  if (isAsking() && !hasQuestion()) await loadQuestion();
  else await takeInChanges().catch(() => {}); // The next poll tries again.
  refreshing = false;
}

async function keepInTouch(entered) {
  const connected = await checkConnection();
  if (connected) (entered ? refresh : enterView)();
  setTimeout(keepInTouch, POLL_MS, entered || connected);
}

// A held key or a double click is one act. Answers may come quickly, and have a guard of their own.
function once(event) {
  if (event.target.matches?.("[type=search]")) return;
  const isDouble = event.type === "click" && event.detail > 1 && !event.target.closest("#same, #different, #unsure");
  const isHeld = event.repeat && !/Arrow|Page|Tab/.test(event.key);
  if (isDouble || isHeld) {
    event.preventDefault();
    event.stopPropagation();
  }
}
addEventListener("click", once, true);
addEventListener("keydown", once, true);
addEventListener("hashchange", enterView);
document.addEventListener("questions", (event) => {
  questionsLeft = event.detail;
  showView();
});
keepInTouch(false);
