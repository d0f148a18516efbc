// The counts in the header, and the texts of the ending.

import { byId } from "./elements.js";

export function showStatus(status) {
  const texts = {
    answers: status.answers.toLocaleString(),
    "people-count": status.people.toLocaleString(),
    payoff: status.payoff,
    notice: status.notice,
    gained: status.gained,
    command: status.next_command,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("stop").hidden = !status.could_stop;
  for (const note of document.querySelectorAll(".linking")) note.hidden = !status.linking;
  for (const note of document.querySelectorAll(".without-links")) note.hidden = status.self_link;
}
