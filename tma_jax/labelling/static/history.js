// The History view: every answer, to correct or to withdraw.

import { button, byId, count, element, paragraph } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { actions, item, listedFigure, listView, tracksRow } from "./lists.js";

const SUSPECT = "Suspect. The pictures or your other answers speak against this one, so look at it again.";
const warning = (text) => paragraph(text, "warning");

function send(token, answer, { seen, told = [] } = {}) {
  const done = ({ contradictions }) => history.tell(...told, ...contradictions.map(warning));
  history.change("correct", { token, answer }, { doing: "Saving the change…", seen, done });
}

function withdraw(number, token) {
  const undo = button("Undo", () => send(token, "restore"));
  send(token, "withdraw", { told: [paragraph(`Answer ${number} was withdrawn.`), undo] });
}

function answerItem({ number, id, answer, pair, overruled, suspect }) {
  const figures = pair.map((track, place) => listedFigure(track, pair, "AB"[place]));
  const choices = ["Same", "Different", "Unsure"].map((text) => {
    const word = text.toLowerCase();
    const choice = button(text, () => send(id, word, { seen: figures }));
    return Object.assign(choice, { ariaPressed: String(word === answer) });
  });
  const marks = [overruled && `Overruled. ${overruled}`, suspect && SUSPECT].filter(Boolean).map(warning);
  const more = [button("Withdraw", () => withdraw(number, id)), button("Enlarge", () => enlarge(...pair))];
  return item(element("h2", {}, `Answer ${number}`), ...marks, tracksRow(figures), actions(...choices, ...more));
}

function offerSuspects({ suspects }) {
  byId("suspects").hidden = !suspects;
  byId("suspects").textContent = `Review ${count(suspects, "suspect answer")}`;
}

byId("suspects").onclick = () => history.choose("only", "suspect");

export const history = listView({
  name: "history",
  key: "answers",
  itemOf: answerItem,
  loading: "Loading the answers…",
  afterLoad: offerSuspects,
});
