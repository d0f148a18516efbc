// Answering and undoing. An answer counts only once its pictures have been in view for a glance.

import { send } from "./conflict.js";
import { byId, glanceMs, isShortcut } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { clearMessages, complain, hint, retract, whileBusy } from "./messages.js";
import { isOnline, request } from "./server.js";
import { display, fitToScreen, isInView, isTicked, prepare, toggle } from "./stage.js";
import { showStatus } from "./status.js";

// A source of questions: the view that asks them, and its three routes. Others name an `ending` view.
export const MOST_USEFUL = { view: "questions", question: "question", answer: "answer", dismiss: "dismiss", undo: "undo" };

const BROKEN = "A picture did not load, so this question cannot be answered. Trying again.";
const main = document.querySelector("main");
let source = MOST_USEFUL;
let ownActions = []; // with their questions; undo never takes back another tab's answer
let question = null; // on show
let spent = false; // the question on show has its answer, and none is ready to follow
let after = null; // prepared, to follow it at once
let queue = Promise.resolve();
let waiting = 0; // tasks in the queue
let glance = null; // the timer that runs while the question is too new to have been seen

const tracksOf = (asked) => (asked ? [asked.probe, ...asked.candidates] : []);
const idsOf = (asked) => tracksOf(asked).map((track) => track.id);
const undoable = () => ownActions.findLast((own) => own.source === source);

function refreshControls() {
  main.ariaBusy = String(waiting > 0 || glance !== null);
  for (const id of ["same", "different", "unsure", "nobody", "enlarge"]) byId(id).disabled = !question || !isOnline();
  // A question about two tracks of one ID says too little about the whole of it.
  byId("nobody").disabled ||= question.candidates[0].person === question.probe.person;
  byId("nobody").hidden = !source.dismiss;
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
  spent = false;
  display(question);
  startGlance();
}

async function adopt(state) {
  const isOnShow = () => question && !spent && String(idsOf(question)) === String(idsOf(state.question));
  const [first, second] = await Promise.all([isOnShow() ? null : prepare(state.question), prepare(state.after)]);
  if (waiting > 1) return; // A later answer is on its way, and its reply will be newer.
  if (!isOnShow()) show(first);
  if (question) retract(BROKEN);
  after = second;
  showStatus(state.status);
  byId("left").textContent = state.left ? `Audit: ${state.left} left` : "";
  byId("missing").textContent = state.missing;
  const isOver = !state.question && !state.missing;
  if (source === MOST_USEFUL) document.dispatchEvent(new CustomEvent("questions", { detail: !isOver }));
  // It takes the place of this view in the browser's history, or Back would lead here again.
  else if (isOver && location.hash === `#${source.view}`) location.replace(`#${source.ending}`);
}

// Tasks run one after another, so an undo always follows the answer that it takes back.
function enqueue(task) {
  waiting++;
  refreshControls();
  queue = queue.then(async () => {
    try {
      await task();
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
  await enqueue(async () => {
    if (wanted !== source) {
      show(null);
      byId("left").textContent = byId("missing").textContent = "";
    }
    source = wanted;
    await adopt(await whileBusy("Finding a question…", request(source.question)));
  });
}

function forget(own) {
  ownActions = ownActions.filter((other) => other !== own);
}

// For each candidate: the answer about it, or null. Without ticks, an answer is about all in view.
function wordsFor(word, figures) {
  const ticked = figures.some(isTicked);
  return figures.map((figure) => {
    if (!isInView(figure)) return null;
    if (!ticked || isTicked(figure)) return word;
    return word === "same" ? "different" : null;
  });
}

function isTooEarly() {
  if (spent) hint("That answer was not taken, because the next question has not come yet.");
  else if (glance !== null) hint("That answer was not taken, because the pictures had only just appeared.");
  return spent || glance !== null;
}

// Sends what was said of the question on show, and shows the `next` one meanwhile, if there is one.
function submit(route, said, next) {
  const asked = question;
  const body = { ...said, action: `${source.view}-${crypto.randomUUID()}`, showing: idsOf(next) };
  // It may be stored although no reply comes, so it can be undone from now on.
  const own = { source, action: body.action, showing: idsOf(asked) };
  ownActions.push(own);
  clearMessages();
  if (!next || next === after) after = null;
  if (next) show(next);
  else spent = true;
  enqueue(async () => {
    const state = await send("Saving your answer…", route, body).catch((error) => {
      if (error.status) forget(own);
      throw error;
    });
    if (state) return adopt(state);
    forget(own);
    after = null;
    show(asked);
  });
}

// The ticked candidates, or else the probe.
function dismiss() {
  if (isTooEarly()) return;
  const ticked = question.candidates.filter((_, place) => isTicked(question.figures[place]));
  submit(source.dismiss, { tracks: (ticked.length ? ticked : [question.probe]).map((track) => track.id) }, null);
}

function answer(word) {
  if (isTooEarly()) return;
  const asked = question;
  const words = wordsFor(word, asked.figures);
  if (!words.includes(word) || !isInView(asked.probeFigure)) return complain("Bring both pictures into view first.");
  const isVague = word === "same" && !asked.figures.some(isTicked) && asked.figures.filter((figure) => !figure.hidden).length > 1;
  if (isVague) return hint("Click the candidates who are this person first, or press their numbers.");
  const open = (list) => list.filter((_, place) => !words[place]);
  const rest = { ...asked, candidates: open(asked.candidates), figures: open(asked.figures) };
  const called = (said) => asked.candidates.filter((_, place) => words[place] === said);
  const merging = called("same").map((track) => track.person);
  if (tracksOf(after).some((track) => merging.includes(track.person))) after = null; // This answer outdates it.
  const next = word !== "same" && rest.candidates.length ? rest : after;
  const [candidates, rejected] = [called(word), word === "same" ? called("different") : []].map((some) => some.map((track) => track.id));
  submit(source.answer, { answer: word, probe: asked.probe.id, candidates, rejected }, next);
}

function undo() {
  const own = undoable();
  forget(own);
  hint("");
  spent = true;
  enqueue(async () => {
    complain("");
    const body = { action: own.action, showing: own.showing };
    const state = await whileBusy("Undoing…", request(own.source.undo, { body })).catch((error) => {
      if (error.status !== 400) ownActions.push(own);
      throw error;
    });
    location.hash = own.source.view;
    await adopt(state);
  });
}

// The ticked candidates, or else all that are on show.
function enlargeCandidates() {
  const ticked = question.figures.some(isTicked);
  const wanted = (figure) => (ticked ? isTicked(figure) : !figure.hidden);
  enlarge(question.probe, ...question.candidates.filter((_, place) => wanted(question.figures[place])));
}

function press(id) {
  if (byId(id).hidden) return;
  if (!byId(id).disabled) byId(id).click();
  else if (id === "undo") hint("This tab has no answer to undo.");
  else if (id === "nobody" && question) hint("These tracks share an ID. Answer Different, or mark the ID in People.");
  else hint("There is no question to answer yet.");
}

function tick(index) {
  if (!toggle(index)) hint("There is no such candidate.");
}

for (const word of ["same", "different", "unsure"]) byId(word).onclick = () => answer(word);
byId("nobody").onclick = dismiss;
byId("enlarge").onclick = enlargeCandidates;
byId("undo").onclick = byId("undo-last").onclick = undo;

const BUTTONS = { s: "same", d: "different", n: "different", u: "unsure", x: "nobody", e: "enlarge", z: "undo" };
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const listening = !main.hidden || (key === "z" && !byId("done").hidden);
  if (!listening || !isShortcut(event)) return;
  if (key in BUTTONS) press(BUTTONS[key]);
  else if (/^[1-9]$/.test(key)) tick(Number(key) - 1);
  else return;
  event.preventDefault();
});

// Whatever changes what is in view starts the glance anew.
new ResizeObserver(() => {
  fitToScreen();
  startGlance();
}).observe(byId("stage"));
for (const dialog of document.querySelectorAll("dialog")) dialog.addEventListener("close", startGlance);
document.addEventListener("visibilitychange", startGlance);
document.addEventListener("connection", refreshControls);
