// The question on show. An answer counts only once its pictures have been in view for a glance.

import { byId, enlarge, hasLoaded, trackFigure } from "./elements.js";
import { complain, request, retract } from "./server.js";
import { showStatus } from "./status.js";

const SMALLEST_PX = 150;
const TALLEST_PX = 480;
const BROKEN = "A picture did not load, so this question cannot be answered. Trying again.";
const main = document.querySelector("main");
const stage = byId("stage");
const ownActions = []; // with their questions; undo never takes back another tab's answer
let question = null; // on show
let after = null; // prepared, to follow it at once
let selected = 0;
let waiting = false; // for the server or for pictures
let glance = null; // the timer that runs while the question is too new to have been seen

const idsOf = (asked) => (asked ? [asked.probe, ...asked.candidates].map((track) => track.id) : []);
const figures = () => [...byId("candidates").children];

function refreshControls() {
  main.ariaBusy = String(waiting || glance !== null);
  for (const id of ["same", "different", "unsure", "none", "enlarge"]) byId(id).disabled = !question;
  byId("undo").disabled = byId("undo-last").disabled = !ownActions.length;
}

function startGlance() {
  clearTimeout(glance);
  const end = () => {
    glance = null;
    refreshControls();
  };
  // With nothing to look at, a glance would only swallow an undo.
  glance = question ? setTimeout(end, Number(main.dataset.glanceMs)) : null;
  refreshControls();
}

function isInView(figure) {
  const box = figure.getBoundingClientRect();
  const room = stage.getBoundingClientRect();
  const { offsetLeft, offsetTop, width, height } = visualViewport;
  const across = box.left >= offsetLeft && box.right <= Math.min(room.right, offsetLeft + width) + 1;
  const down = box.top >= offsetTop && box.bottom <= Math.min(room.bottom, offsetTop + height) + 1;
  return box.width > 0 && across && down;
}

function select(index) {
  if (!figures()[index] || figures()[index].hidden) return;
  selected = index;
  figures().forEach((figure, place) => figure.setAttribute("aria-checked", place === index));
}

// The tallest pictures at which all fit. Rather than make them tiny, it shows fewer candidates.
function fitToScreen() {
  const all = figures();
  if (main.hidden || !all.length) return;
  stage.classList.toggle("stacked", stage.clientHeight > 0.8 * stage.clientWidth);
  const fits = (tall) => {
    stage.style.setProperty("--tall", `${tall}px`);
    return stage.scrollWidth <= stage.clientWidth && stage.scrollHeight <= stage.clientHeight;
  };
  for (let count = all.length; count > 0; count--) {
    all.forEach((figure, place) => (figure.hidden = place >= count));
    if (fits(SMALLEST_PX)) break;
  }
  let [low, high] = [24, TALLEST_PX];
  while (high - low > 8) {
    const middle = Math.round((low + high) / 2);
    [low, high] = fits(middle) ? [middle, high] : [low, middle];
  }
  fits(low);
  select(all[selected]?.hidden === false ? selected : 0);
}

// Loads a question's pictures off the screen. A candidate with a broken one is left out.
async function prepare(asked) {
  if (!asked) return null;
  const probeFigure = trackFigure(asked.probe, "Who is this?");
  const made = asked.candidates.map((track) => trackFigure(track, ""));
  const [hasProbe, ...whole] = await Promise.all([probeFigure, ...made].map(hasLoaded));
  const kept = (list) => list.filter((_, place) => hasProbe && whole[place]);
  return { ...asked, probeFigure, candidates: kept(asked.candidates), figures: kept(made) };
}

function show(prepared) {
  if (prepared && !prepared.candidates.length) {
    complain(BROKEN);
    prepared = null;
  }
  question = prepared;
  byId("probe").replaceChildren(...(question ? [question.probeFigure] : []));
  byId("candidates").replaceChildren(...(question?.figures ?? []));
  figures().forEach((figure, place) => {
    figure.setAttribute("role", "radio");
    figure.lastChild.firstChild.textContent = place + 1;
    figure.onclick = () => select(place);
  });
  selected = 0;
  fitToScreen();
  startGlance();
}

async function adopt(state) {
  if (question && String(idsOf(question)) === String(idsOf(state.question))) {
    question.ticket = state.question.ticket;
  } else {
    show(await prepare(state.question));
  }
  if (question) retract(BROKEN);
  after = await prepare(state.after);
  showStatus(state.status);
  document.dispatchEvent(new CustomEvent("questions", { detail: Boolean(state.question) }));
}

async function whileWaiting(task) {
  if (waiting) return;
  waiting = true;
  refreshControls();
  try {
    await task();
  } catch (error) {
    complain(`Not confirmed. ${error.message}`);
    // The server says what stands; until it does, nothing can be answered.
    show(null);
  } finally {
    waiting = false;
    refreshControls();
  }
}

export const hasQuestion = () => Boolean(question);
export const loadQuestion = () => whileWaiting(async () => adopt(await request("question")));

function answer(word, { all = false } = {}) {
  if (!question || main.ariaBusy === "true") return;
  const asked = question;
  const judged = asked.figures.map((figure, place) => (all || place === selected) && isInView(figure));
  if (!judged.includes(true) || !isInView(asked.probeFigure)) {
    complain("Bring both pictures into view first.");
    return;
  }
  const open = (list) => list.filter((_, place) => !judged[place]);
  const rest = { ...asked, candidates: open(asked.candidates), figures: open(asked.figures) };
  const next = word !== "same" && rest.candidates.length ? rest : after;
  const body = {
    action: crypto.randomUUID(),
    ticket: asked.ticket,
    answer: word,
    probe: asked.probe.id,
    candidates: asked.candidates.filter((_, place) => judged[place]).map((track) => track.id),
    showing: idsOf(next),
  };
  whileWaiting(async () => {
    complain("");
    // It may be stored although no reply comes, so it can be undone from now on.
    ownActions.push({ action: body.action, showing: idsOf(asked) });
    if (next) show(next);
    const state = await request("answer", { body }).catch((error) => {
      if (error.status) ownActions.pop();
      throw error;
    });
    if (!next) question = null;
    await adopt(state);
  });
}

function undo() {
  if (!ownActions.length || main.ariaBusy === "true") return;
  whileWaiting(async () => {
    complain("");
    const state = await request("undo", { body: ownActions.at(-1) });
    ownActions.pop();
    location.hash = "questions";
    await adopt(state);
  });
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
  if (!listening || byId("large").open || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key in BUTTONS) byId(BUTTONS[key]).click();
  else if (key === "arrowleft") select(selected - 1);
  else if (key === "arrowright") select(selected + 1);
  else if (/^[1-9]$/.test(key)) select(Number(key) - 1);
  else return;
  event.preventDefault();
});

// Whatever changes what is in view starts the glance anew.
new ResizeObserver(() => {
  fitToScreen();
  startGlance();
}).observe(stage);
byId("large").addEventListener("close", startGlance);
document.addEventListener("visibilitychange", startGlance);
