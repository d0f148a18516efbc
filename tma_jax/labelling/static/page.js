"use strict";

const byId = (id) => document.getElementById(id);
const main = document.querySelector("main");
const ownActions = []; // so that undo never takes back another tab's answer
let question = null;
let selected = 0;
let unconfirmed = null; // a retry reuses its action, and so is stored once

function picture(image, label) {
  const figure = document.createElement("figure");
  const img = Object.assign(new Image(), { src: `/images/${image.id}`, alt: image.name });
  const caption = document.createElement("figcaption");
  caption.textContent = `${label}${image.camera ? ` · ${image.camera}` : ""}\n${image.name}`;
  figure.title = image.name;
  figure.append(img, caption);
  return figure;
}

function select(index) {
  const figures = [...byId("candidates").children];
  if (!figures[index]) return;
  selected = index;
  figures.forEach((figure, i) => figure.setAttribute("aria-checked", i === index));
  figures[index].scrollIntoView({ block: "nearest", inline: "nearest" });
}

function showStatus(status) {
  byId("answers").textContent = status.answers;
  byId("matched").textContent = status.people_matched;
  const learning = status.people_matched && !status.up_to_date;
  byId("model").textContent = `${status.model ?? "none"}${learning ? " (learning)" : ""}`;
  byId("payoff").textContent = status.payoff;
  byId("notice").textContent = status.notice;
  byId("undo").disabled = !status.answers;
}

async function show(state) {
  question = state.question;
  const probe = question ? [picture(question.probe, "Probe")] : [];
  const candidates = (question?.candidates ?? []).map((image, index) => {
    const figure = picture(image, index + 1);
    figure.setAttribute("role", "radio");
    figure.onclick = () => select(index);
    return figure;
  });
  // Nobody should judge a picture that has not appeared yet.
  await Promise.allSettled([...probe, ...candidates].map((figure) => figure.firstChild.decode()));
  byId("probe").replaceChildren(...probe);
  byId("candidates").replaceChildren(...candidates);
  // "None of these" may cover only what fits on the screen.
  const strip = byId("candidates");
  while (strip.children.length > 1 && strip.scrollWidth > strip.clientWidth) {
    strip.lastChild.remove();
    question.candidates.pop();
  }
  byId("done").hidden = Boolean(question);
  for (const id of ["same", "different", "unsure", "none"]) byId(id).disabled = !question;
  select(0);
  showStatus(state.status);
}

async function request(route, body) {
  const options = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`/api/${route}`, options).catch(() => {
    throw new Error("The server does not answer. Start tma label again, then repeat this.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

async function act(task) {
  if (main.ariaBusy === "true") return;
  main.ariaBusy = "true";
  try {
    await show(await task());
    byId("error").hidden = true;
  } catch (error) {
    byId("error").textContent = `Not confirmed. ${error.message}`;
    byId("error").hidden = false;
  } finally {
    main.ariaBusy = "false";
  }
}

function answer(word, all = false) {
  if (!question) return;
  const ids = question.candidates.map((image) => image.id);
  const candidates = all ? ids : [ids[selected]];
  const rest = ids.filter((id) => !candidates.includes(id));
  const body = { answer: word, probe: question.probe.id, candidates, rest };
  act(async () => {
    const content = JSON.stringify(body);
    if (unconfirmed?.content !== content) unconfirmed = { content, action: crypto.randomUUID() };
    const state = await request("answer", { ...body, action: unconfirmed.action });
    ownActions.push(unconfirmed.action);
    unconfirmed = null;
    return state;
  });
}

function undo() {
  act(async () => {
    const state = await request("undo", { action: ownActions.at(-1) ?? "" });
    ownActions.pop();
    return state;
  });
}

byId("same").onclick = () => answer("same");
byId("different").onclick = () => answer("different");
byId("unsure").onclick = () => answer("unsure");
byId("none").onclick = () => answer("different", true);
byId("undo").onclick = undo;

const BUTTONS = { s: "same", d: "different", u: "unsure", n: "none", z: "undo" };
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key in BUTTONS) byId(BUTTONS[key]).click();
  else if (key === "arrowleft") select(selected - 1);
  else if (key === "arrowright") select(selected + 1);
  else if (/^[1-9]$/.test(key)) select(Number(key) - 1);
  else return;
  event.preventDefault();
});

const nextQuestion = () => act(() => request("question"));
setInterval(() => {
  if (question) request("status").then(showStatus, () => {});
  else nextQuestion();
}, 2000);
main.ariaBusy = "false";
nextQuestion();
