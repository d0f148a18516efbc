// The People view: the IDs as they are stored, and the ways to correct them.

import { button, byId, count, element, paragraph } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { actions, item, listedFigure, listView, tracksRow } from "./lists.js";
import { complain } from "./messages.js";
import { request } from "./server.js";
import { timeline } from "./timeline.js";

let merging = null; // the first of two people to merge

const idsOf = (tracks) => tracks.map((track) => track.id);
const fullName = (person) => (person.name ? `${person.name} (${person.id})` : person.id);
const linkTo = (id) => Object.assign(button(id, () => people.choose("search", id)), { className: "link" });

// `outcome` is the start of a sentence, which ends with the IDs that the tracks then have.
function act(action, body, outcome, { seen, then } = {}) {
  const done = ({ ids }) => {
    then?.();
    people.tell(paragraph(`Saved. ${outcome}`), ...ids.map(linkTo));
  };
  people.change(`people/${action}`, body, { doing: "Saving…", seen, done });
}

function setMerging(person) {
  merging = person;
  byId("merging").hidden = !person;
  if (!person) return;
  const title = element("h2", {}, "Now press Merge on the person who is also ", element("bdi", {}, fullName(person)));
  const figures = person.tracks.map((track, place) => listedFigure(track, [track], place + 1));
  byId("merging").replaceChildren(actions(title, button("Cancel", () => setMerging(null))), tracksRow(figures));
}

// Any action may change the person who waits to be merged, so they are looked up again.
async function refreshMerging() {
  const asked = merging;
  if (!asked) return;
  const found = await request("people", { parameters: { track: asked.tracks[0].id, again: 1 } });
  if (merging === asked) setMerging(found.people[0] ?? null);
}

function merge(person, pictures) {
  if (!merging || merging.id === person.id) {
    people.tell(); // The two panels would leave little room for the list.
    return setMerging(person);
  }
  const body = { tracks: idsOf(merging.tracks), others: idsOf(person.tracks) };
  act("join", body, "The two are now", { seen: [pictures, byId("merging")], then: () => setMerging(null) });
}

// A merge that has been started goes on with the tracks that stay.
function keepMerging(person, leaving) {
  const staying = person.tracks.filter((track) => !leaving.includes(track));
  if (merging?.id === person.id) setMerging(staying.length ? { ...person, tracks: staying } : null);
}

function erase(person, ticked) {
  const leaving = ticked.length ? ticked : person.tracks;
  const pictures = count(leaving.reduce((sum, track) => sum + track.pictures, 0), "picture");
  const all = count(person.tracks.length, "track");
  const whole = leaving.length === person.tracks.length;
  const who = fullName(person);
  const what = whole ? `all of ${who}: ${all}` : `only the ticked tracks of ${who}: ${leaving.length} of ${all}`;
  const more = "Identical copies, the answers about them and the models that saw them go too. This cannot be undone.";
  if (!confirm(`Erase ${what}, with ${pictures}? ${more}`)) return;
  const done = ({ report }) => {
    keepMerging(person, leaving);
    people.tell(element("div", { className: "report" }, [`Erased ${what}.`, ...report].join("\n")));
  };
  people.change("people/erase", { tracks: idsOf(leaving), whole }, { doing: "Erasing…", done });
}

function name(person) {
  const help = "A name that is in use makes the two one person. Leave it empty to remove the name.";
  const text = prompt(`A name for ${person.id}. ${help}`, person.name)?.trim();
  if (text === undefined || text === person.name) return;
  if (/^person_\d+$/i.test(text)) return complain(`${text} looks like an ID. Choose another name, or use Merge.`);
  act("name", { tracks: idsOf(person.tracks), name: text }, text ? `${text} has the ID` : "The name was removed from");
}

function groupButtons(person, pictures, ticked) {
  const confirmAll = () => act("join", { tracks: idsOf(person.tracks) }, "You have confirmed", { seen: [pictures] });
  const split = (leaving) => {
    const options = { seen: [pictures], then: () => keepMerging(person, leaving) };
    act("split", { tracks: idsOf(leaving) }, "Only the ticked tracks have moved, to", options);
  };
  return [
    Object.assign(button("Confirm all", confirmAll), { disabled: person.confirmed }),
    button("Split off ticked", () => split(ticked())),
  ];
}

function matchButtons({ tracks, match }, seen) {
  const body = { tracks: idsOf(tracks), others: [match.track.id] };
  return [
    button("Compare the two", () => enlarge(tracks[0], match.track)),
    button("Same person", () => act("join", body, "The two are now", { seen })),
    button("Different people", () => act("part", body, `${match.id} is someone other than`, { seen })),
  ];
}

function matchFigure({ tracks, match }) {
  const figure = listedFigure(match.track, [tracks[0], match.track], "May be ", linkTo(match.id));
  figure.classList.add("suggested");
  return figure;
}

// It is enlarged beside the likely match, or else beside the surest of the person's other tracks.
function ownFigure({ tracks, match }, track, box) {
  const others = tracks.filter((other) => other !== track).sort((a, b) => b.probability - a.probability);
  const compared = [track, match?.track ?? others[0]].filter(Boolean);
  const sureness = track.status === "match" ? `${Math.round(100 * track.probability)}%` : track.status;
  const figure = listedFigure(track, compared, box ? element("label", {}, box, " ", sureness) : "Alone");
  figure.classList.toggle("doubtful", track.doubtful);
  return figure;
}

function heading({ id, name, aliases, tracks, in_view }) {
  const earlier = aliases.length ? `, earlier also ${aliases.join(", ")}` : "";
  const names = [name, id].filter(Boolean).flatMap((text) => [element("bdi", {}, text), " "]);
  return element("h2", {}, ...names, element("small", {}, count(tracks.length, "track"), in_view ? ", in view now" : "", earlier));
}

function personItem(person) {
  const several = person.tracks.length > 1;
  const boxes = person.tracks.map(({ id }) => element("input", { type: "checkbox", value: id, ariaLabel: "Tick this track" }));
  const ticked = () => person.tracks.filter((_, place) => boxes[place].checked);
  const figures = person.tracks.map((track, place) => ownFigure(person, track, several && boxes[place]));
  const pictures = tracksRow(person.match ? [...figures, matchFigure(person)] : figures);
  const buttons = actions(
    ...(several ? groupButtons(person, pictures, ticked) : []),
    ...(person.match ? matchButtons(person, [...pictures.children]) : []),
    button("Merge", () => merge(person, pictures)),
    button("Name", () => name(person)),
    button("Erase", () => erase(person, ticked())),
  );
  const finding = paragraph(`${person.finding} ${person.advice}`);
  return item(heading(person), finding, pictures, ...person.timelines.map(timeline), buttons);
}

export function enterPeople() {
  setMerging(null);
  people.enter();
}

export const people = listView({
  name: "people",
  key: "people",
  itemOf: personItem,
  loading: "Loading the people…",
  afterLoad: refreshMerging,
});
