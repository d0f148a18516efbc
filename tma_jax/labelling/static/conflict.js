// Sends a change that may merge people. If something speaks against that, the user decides.

import { byId, count, item, paragraph, trackFigure, tracksRow } from "./elements.js";
import { whileBusy } from "./messages.js";
import { request } from "./server.js";

const dialog = byId("conflict");

function clash({ reason, pair, leaving }) {
  const figures = pair.map((track) => trackFigure(track, track.person));
  figures.forEach((figure, place) => figure.classList.toggle("doubtful", pair[place].id === leaving));
  return item(paragraph(reason, "warning"), tracksRow(figures));
}

function decision({ conflicts, more }) {
  const rest = more ? [paragraph(`${count(more, "further conflict")} would be treated alike.`)] : [];
  byId("clashes").replaceChildren(...conflicts.map(clash), ...rest);
  dialog.querySelector("[value=leave_out]").hidden = !conflicts.some(({ leaving }) => leaving);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue)));
}

// Returns null if the user cancels, and then nothing is stored.
export async function send(doing, route, body) {
  try {
    return await whileBusy(doing, request(route, { body }));
  } catch (error) {
    if (!error.content?.conflicts) throw error;
    const decided = await decision(error.content);
    return decided ? whileBusy(doing, request(route, { body: { ...body, decided } })) : null;
  }
}
