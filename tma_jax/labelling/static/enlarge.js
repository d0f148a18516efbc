// Tracks at the full height of the screen. Each has an equal share of its width, and scrolls in it.

import { byId, trackFigure } from "./elements.js";

const dialog = byId("large");
const ANSWER_KEYS = /^[sdunz1-9]$/;

export function enlarge(...tracks) {
  byId("large-tracks").replaceChildren(...tracks.map((track) => trackFigure(track, "")));
  byId("large-hint").hidden = true;
  dialog.showModal();
}

function step(direction) {
  for (const frames of dialog.querySelectorAll("figure > div")) {
    frames.scrollBy(direction * frames.firstChild.offsetWidth, 0);
  }
}

byId("earlier").onclick = () => step(-1);
byId("later").onclick = () => step(1);
dialog.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "e") dialog.close();
  else if (key === "arrowleft") step(-1);
  else if (key === "arrowright") step(1);
  else if (ANSWER_KEYS.test(key)) byId("large-hint").hidden = false;
  else return;
  event.preventDefault();
  event.stopPropagation();
};
