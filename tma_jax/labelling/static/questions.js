// Answering and undoing. An answer counts only once its pictures have been in view for a glance.

import { byId, glanceMs } from "./elements.js";
import { enlarge, isEnlarged } from "./enlarge.js";
import { clearMessages, complain, hint, retract, whileBusy } from "./messages.js";
import { isOnline, request } from "./server.js";
import { display, fitToScreen, isInView, prepare, select, selected } from "./stage.js";
import { showStatus } from "./status.js";

// A source of questions: the view that asks them, and its three routes. Others name an `ending` view.
export const MOST_USEFUL = { view: "questions", question: "question", answer: "answer", undo: "undo" };

const BROKEN = "A picture did not load, so this question cannot be answered. Trying again.";
const main = document.querySelector("main");
let source = MOST_USEFUL;
let ownActions = []; // with their questions; undo never takes back another tab's answer
let question = null; // on show
let after = null; // prepared, to follow it at once
let queue = Promise.resolve();
let waiting = 0; // tasks in the queue
let glance = null; // the timer that runs while the question is too new to have been seen

const idsOf = (asked) => (asked ? [asked.probe, ...asked.candidates].map((track) => track.id) : []);
const undoable = () => ownActions.findLast((own) => own.source === source);

function refreshControls() {
  main.ariaBusy = String(waiting > 0 || glance !== null);
  for (const id of ["same", "different", "unsure", "none", "enlarge"]) byId(id).disabled = !question || !isOnline();
  byId("undo").disabled = byId("undo-last").disabled = !undoable() || !isOnline();
}

function startGlance() {
  clearTimeout(glance);
  const end = () => {
    glance = null;
    refreshControls();
  };
  glance = question ? setTimeout(end, glanceMs()) : null;
  refreshControls();
}

function show(prepared) {
  if (prepared && !prepared.candidates.length) {
    complain(BROKEN);
    prepared = null;
  }
  question = prepared;
  display(question);
  startGlance();
}

async function adopt(state) {
  if (!question || String(idsOf(question)) !== String(idsOf(state.question))) show(await prepare(state.question));
  if (question) retract(BROKEN);
  after = await prepare(state.after);
  showStatus(state.status);
  byId("left").textContent = state.left ? `Audit: ${state.left} left` : "";
  byId("missing").textContent = state.missing;
  const isOver = !state.question && !state.missing;
  if (source === MOST_USEFUL) document.dispatchEvent(new CustomEvent("questions", { detail: !isOver }));
  else if (isOver && location.hash === `#${source.view}`) location.hash = source.ending;
}

// Tasks run one after another, so an undo always follows the answer that it takes back.
function enqueue(text, task) {
  waiting++;
  refreshControls();
  queue = queue.then(async () => {
    try {
      await whileBusy(text, task());
    } catch (error) {
      complain(`Not confirmed. ${error.message}`);
      // The server says what stands; until it does, nothing can be answered.
      show(null);
    }
    waiting--;
    refreshControls();
  });
  return queue;
}

export const hasQuestion = () => Boolean(question);
export const showing = () => [...idsOf(question), ...idsOf(after)];

export async function loadQuestion(wanted = source) {
  if (waiting && wanted === source) return;
  await enqueue("Finding a question…", async () => {
    if (wanted !== source) {
      show(null);
      byId("left").textContent = byId("missing").textContent = "";
    }
    source = wanted;
    await adopt(await request(source.question));
  });
}

function forget(own) {
  ownActions = ownActions.filter((other) => other !== own);
}

function answer(word, { all = false } = {}) {
  if (waiting) return hint("That answer was not taken, because the server is still busy. Please give it again.");
  if (glance !== null) return hint("That answer was not taken, because the pictures had only just appeared.");
  const asked = question;
  const judged = asked.figures.map((figure, place) => (all || place === selected) && isInView(figure));
  if (!judged.includes(true) || !isInView(asked.probeFigure)) return complain("Bring both pictures into view first.");
  const open = (list) => list.filter((_, place) => !judged[place]);
  const rest = { ...asked, candidates: open(asked.candidates), figures: open(asked.figures) };
  const next = word !== "same" && rest.candidates.length ? rest : after;
  const body = {
    action: crypto.randomUUID(),
    answer: word,
    probe: asked.probe.id,
    candidates: asked.candidates.filter((_, place) => judged[place]).map((track) => track.id),
    showing: idsOf(next),
  };
  // It may be stored although no reply comes, so it can be undone from now on.
  const own = { source, action: body.action, showing: idsOf(asked), framed: asked.candidates[selected].id };
  ownActions.push(own);
  clearMessages();
  enqueue("Saving your answer…", async () => {
    if (next) show(next);
    const state = await request(source.answer, { body }).catch((error) => {
      if (error.status) forget(own);
      throw error;
    });
    if (!next) question = null;
    await adopt(state);
  });
}

function undo() {
  const own = undoable();
  forget(own);
  hint("");
  enqueue("Undoing…", async () => {
    complain("");
    const body = { action: own.action, showing: own.showing };
    const state = await request(own.source.undo, { body }).catch((error) => {
      if (error.status !== 400) ownActions.push(own);
      throw error;
    });
    location.hash = own.source.view;
    await adopt(state);
    select(idsOf(question).indexOf(own.framed) - 1);
  });
}

function press(id) {
  if (!byId(id).disabled) byId(id).click();
  else hint(id === "undo" ? "This tab has no answer to undo." : "There is no question to answer yet.");
}

function frame(index) {
  if (!select(index)) hint("There is no such candidate.");
}

byId("same").onclick = () => answer("same");
byId("different").onclick = () => answer("different");
byId("unsure").onclick = () => answer("unsure");
byId("none").onclick = () => answer("different", { all: true });
byId("enlarge").onclick = () => enlarge(question.probe, question.candidates[selected]);
byId("undo").onclick = byId("undo-last").onclick = undo;

const BUTTONS = { s: "same", d: "different", u: "unsure", n: "none", e: "enlarge", z: "undo" };
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const listening = !main.hidden || (key === "z" && !byId("done").hidden);
  if (!listening || isEnlarged() || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key in BUTTONS) press(BUTTONS[key]);
  else if (key === "arrowleft") frame(selected - 1);
  else if (key === "arrowright") frame(selected + 1);
  else if (/^[1-9]$/.test(key)) frame(Number(key) - 1);
  else return;
  event.preventDefault();
});

// Whatever changes what is in view starts the glance anew.
new ResizeObserver(() => {
  fitToScreen();
  startGlance();
}).observe(byId("stage"));
byId("large").addEventListener("close", startGlance);
document.addEventListener("visibilitychange", startGlance);
document.addEventListener("connection", refreshControls);
