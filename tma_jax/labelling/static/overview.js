// The People view: one picture of everyone, the likeliest duplicates, and merging.

import { edit } from "./edits.js";
import { actions, button, byId, count, element, isShortcut, pictures, tracksRow } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { listView } from "./lists.js";
import { hint } from "./messages.js";
import { fullName, name, personItem } from "./person.js";

const chosen = new Map(); // by their IDs; they stay chosen through searches and pages

const portraits = (some) => some.map((person) => person.portrait.id);
const firstFrames = (track, most) => ({ ...track, frames: track.frames.slice(0, most) });

export const chosenImages = () => portraits([...chosen.values()]);

export function chooseNobody() {
  chosen.clear();
  showChosen();
}

function editChosen(action, seen) {
  edit(people, `people/${action}`, { tracks: chosenImages() }, { seen, then: chooseNobody });
}

function tickChosen() {
  for (const box of people.view.querySelectorAll("[name=person]")) box.checked = chosen.has(box.value);
}

function showChosen() {
  const some = [...chosen.values()];
  tickChosen();
  const merge = button("Merge", () => editChosen("merge", [byId("chosen")]), "M");
  byId("chosen").hidden = !some.length;
  byId("chosen").replaceChildren(
    ...some.flatMap((person) => pictures(firstFrames(person.portrait, 1))),
    element("bdi", {}, some.map(fullName).join(", ")),
    Object.assign(merge, { className: "merge", disabled: some.length < 2 }),
    Object.assign(button("Not a person", () => editChosen("dismiss"), "X"), { className: "dismiss" }),
    Object.assign(button("Name", () => name(people, some[0], chooseNobody)), { disabled: some.length > 1 }),
    Object.assign(button("Enlarge", () => enlarge(...some.map((person) => person.portrait)), "E"), { className: "enlarge" }),
    Object.assign(button("Cancel", chooseNobody, "Esc"), { className: "cancel" }),
  );
}

function chooser(person) {
  const box = element("input", { type: "checkbox", name: "person", value: person.id, ariaLabel: `Choose ${fullName(person)}` });
  box.onchange = () => {
    if (box.checked) chosen.set(person.id, person);
    else chosen.delete(person.id);
    people.tell();
    showChosen();
  };
  return box;
}

function personFigure(person, frames, ...lines) {
  const shown = pictures(firstFrames(person.portrait, frames));
  const link = element("a", { href: `#people/${person.id}`, title: "Show all tracks" }, element("bdi", {}, person.name || person.id));
  const caption = element("figcaption", {}, link, ...lines);
  return element("figure", { title: person.portrait.name }, element("div", {}, ...(shown.length ? shown : ["No picture"])), caption);
}

function card(person) {
  const lines = [element("span", {}, chooser(person), count(person.size, "track"))];
  if (person.in_view) lines.push(element("span", { className: "in-view" }, "In view"));
  else if (person.counted && person.portrait.unclear) lines.push(element("span", {}, "Mostly hidden"));
  else if (person.remark) lines.push(element("span", { title: person.remark }, person.remark.replace(/May be person_\d+/, "Duplicate?")));
  const figure = personFigure(person, 1, ...lines);
  figure.classList.toggle("doubtful", person.doubtful);
  const className = person.counted ? "card" : "card uncounted";
  return element("article", { className }, element("label", {}, figure));
}

function pairCard(pair) {
  const figures = pair.map((person) => personFigure(person, 2));
  for (const figure of figures) figure.firstChild.onclick = () => enlarge(...pair.map((person) => person.portrait));
  const act = (action) => () => edit(people, `people/${action}`, { tracks: portraits(pair) }, { seen: figures });
  const buttons = actions(
    Object.assign(button("Merge", act("merge"), "M"), { className: "merge" }),
    Object.assign(button("Different", act("part"), "D"), { className: "part" }),
  );
  const made = element("article", { className: "pair" }, tracksRow(figures), buttons);
  made.dataset.ids = pair.map((person) => person.id);
  return made;
}

const pairsRow = (pairs) => element("div", { className: "pairs" }, ...pairs.map(pairCard));

function group(title, help, rows, make) {
  const heading = () => element("h2", {}, title, " ", element("small", {}, help));
  return rows.length ? [[title, heading], ...rows.map((row) => [row, make])] : [];
}

function rowsOf(found) {
  if (found.searched) return found.people.map((row) => [row, (person) => personItem(people, person, chooser(person))]);
  const help = "Click pictures to choose people, and then merge them. A dashed frame marks a doubt, and an ID leads to its tracks.";
  return [
    ...group("In view now", "", found.people.filter((person) => person.in_view), card),
    ...group("Possible duplicates", "The likeliest come first.", found.duplicates.length ? [found.duplicates] : [], pairsRow),
    ...group("People", help, found.people.filter((person) => !person.in_view && person.counted), card),
    ...group("Not counted", "", found.people.filter((person) => !person.in_view && !person.counted), card),
  ];
}

function afterLoad({ searched, newest }) {
  people.newest = newest;
  byId("to-overview").hidden = !searched;
  tickChosen();
}

export const people = listView({ name: "people", rowsOf, loading: "Loading the people…", afterLoad });

export function enterPeople(id = "") {
  people.form.search.value = id;
  if (id) people.form.only.value = "";
  people.enter().then(() => people.view.scrollTo(0, 0));
}

// A search that was typed has not changed the address, so the link alone would do nothing.
byId("to-overview").onclick = () => location.hash === "#people" && enterPeople();

// A key acts on the chosen people, or else on the first pair.
const BUTTONS = { m: ".merge", d: ".part", x: ".dismiss", e: ".enlarge", escape: ".cancel" };
document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const view = document.querySelector("section:not([hidden]):has(.list)");
  if (!view || !isShortcut(event)) return;
  const within = chosen.size ? byId("chosen") : view.querySelector(".pair");
  const target = key === "z" ? view.querySelector(".outcome .undo") : view === people.view && key in BUTTONS && within?.querySelector(BUTTONS[key]);
  if (!target) return;
  event.preventDefault();
  const { top, bottom } = target.getBoundingClientRect();
  if (view.inert) hint("That key was not taken, because the list was changing.");
  else if (top < view.offsetTop || bottom > innerHeight) hint("Bring the first pair into view first.");
  else target.click();
});
