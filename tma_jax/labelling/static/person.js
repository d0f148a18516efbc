// One person with all their tracks, as a search in People shows them, and the ways to correct them.

import { edit } from "./edits.js";
import { actions, button, count, element, item, paragraph, tracksRow } from "./elements.js";
import { listedFigure } from "./lists.js";
import { complain } from "./messages.js";
import { timeline } from "./timeline.js";

const idsOf = (tracks) => tracks.map((track) => track.id);
export const fullName = (person) => (person.name ? `${person.name} (${person.id})` : person.id);

function erase(list, person, ticked) {
  const leaving = ticked.length ? ticked : person.tracks;
  const pictures = count(leaving.reduce((sum, track) => sum + track.pictures, 0), "picture");
  const all = count(person.tracks.length, "track");
  const whole = leaving.length === person.tracks.length;
  const who = fullName(person);
  const what = whole ? `all of ${who}: ${all}` : `only the ticked tracks of ${who}: ${leaving.length} of ${all}`;
  const more = "Identical copies, the answers about them and the models that saw them go too. This cannot be undone.";
  if (!confirm(`Erase ${what}, with ${pictures}? ${more}`)) return;
  const done = ({ report }) => list.tell(element("div", { className: "report" }, [`Erased ${what}.`, ...report].join("\n")));
  list.change("people/erase", { tracks: idsOf(leaving), whole, newest: list.newest }, { doing: "Erasing…", done });
}

export function name(list, person, then) {
  const text = prompt(`A name for ${person.id}. Leave it empty to remove the name.`, person.name)?.trim();
  if (text === undefined || text === person.name) return;
  if (/^person_\d+$/i.test(text)) return complain(`${text} looks like an ID. Choose another name, or use Merge.`);
  edit(list, "people/name", { tracks: [person.portrait.id], name: text }, { then });
}

// It is enlarged beside the surest of the person's other tracks.
function ownFigure({ tracks }, track, box) {
  const others = tracks.filter((other) => other !== track).sort((a, b) => b.probability - a.probability);
  const sureness = track.status === "match" ? `${Math.round(100 * track.probability)}%` : track.status;
  const label = others.length ? element("label", {}, box, " ", sureness) : "Alone";
  const figure = listedFigure(track, [track, ...others.slice(0, 1)], label);
  figure.classList.toggle("doubtful", track.doubtful);
  return figure;
}

function heading({ id, name, aliases, tracks, in_view }) {
  const earlier = aliases.length ? `, earlier also ${aliases.join(", ")}` : "";
  const names = [name, id].filter(Boolean).flatMap((text) => [element("bdi", {}, text), " "]);
  return element("h2", {}, ...names, element("small", {}, count(tracks.length, "track"), in_view ? ", in view now" : "", earlier));
}

// `chooser` is the box that adds the person to those who are to be merged.
export function personItem(list, person, chooser) {
  const boxes = person.tracks.map(({ id }) => element("input", { type: "checkbox", name: "track", value: id, ariaLabel: "Tick this track" }));
  const ticked = () => person.tracks.filter((_, place) => boxes[place].checked);
  const pictures = tracksRow(person.tracks.map((track, place) => ownFigure(person, track, boxes[place])));
  const act = (action, tracks, seen) => edit(list, `people/${action}`, { tracks: idsOf(tracks) }, { seen });
  const forGroups = [
    Object.assign(button("Confirm all", () => act("confirm", person.tracks, [pictures])), { disabled: person.confirmed }),
    button("Split off ticked", () => act("split", ticked(), [pictures])),
  ];
  const buttons = actions(
    ...(person.tracks.length > 1 ? forGroups : []),
    button("Name", () => name(list, person)),
    person.dismissed ? button("Count again", () => act("count", [person.portrait])) : button("Not a person", () => act("dismiss", [person.portrait])),
    button("Erase", () => erase(list, person, ticked())),
    element("label", {}, chooser, " Choose, to merge with another"),
  );
  const finding = paragraph(`${person.finding} ${person.advice}`);
  return item(heading(person), finding, buttons, pictures, ...person.timelines.map(timeline));
}
