// The History view: every answer, to correct or to withdraw, and every edit, to undo.

import { edit, undo } from "./edits.js";
import { actions, button, byId, count, element, item, paragraph, tracksRow } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { listedFigure, listView } from "./lists.js";

const SUSPECT = "Suspect. The pictures or your other answers speak against this one, so look at it again.";

function answerItem({ number, token, answer, pair, overruled, suspect }) {
  const figures = pair.map((track, place) => listedFigure(track, pair, "AB"[place]));
  const correct = (word, seen) => edit(history, "history/correct", { token, answer: word }, { seen });
  const choices = ["Same", "Different", "Unsure"].map((text) => {
    const word = text.toLowerCase();
    const choice = button(text, () => word === answer || correct(word, figures));
    return Object.assign(choice, { ariaPressed: String(word === answer) });
  });
  const marks = [overruled && `Overruled. ${overruled}`, suspect && SUSPECT].filter(Boolean);
  const more = [button("Withdraw", () => correct("withdraw")), button("Enlarge", () => enlarge(...pair))];
  const warnings = marks.map((text) => paragraph(text, "warning"));
  return item(element("h2", {}, `Answer ${number}`), ...warnings, tracksRow(figures), actions(...choices, ...more));
}

function editItem({ number, description, date, undone, tracks }) {
  const heading = element("h2", {}, `Edit ${number} `, element("small", {}, `${date} UTC`, undone ? ", undone" : ""));
  if (undone) return item(heading, paragraph(description));
  const figures = tracks.map((track) => listedFigure(track, tracks, ""));
  return item(heading, paragraph(description), tracksRow(figures), actions(button("Undo", () => undo(history, number))));
}

function offerSuspects({ suspects }) {
  byId("suspects").hidden = !suspects;
  byId("suspects").textContent = `Review ${count(suspects, "suspect answer")}`;
}

byId("suspects").onclick = () => history.choose("only", "suspect");

export const history = listView({
  name: "history",
  rowsOf: ({ entries }) => entries.map((row) => [row, row.token ? answerItem : editItem]),
  loading: "Loading the history…",
  afterLoad: offerSuspects,
});
