// The pictures of a question: loading them, fitting them to the screen, and ticking candidates.

import { byId, hasLoaded, trackFigure } from "./elements.js";

const SMALLEST_PX = 150;
const TALLEST_PX = 480;
const stage = byId("stage");
const figures = () => [...byId("candidates").children];

export const isTicked = (figure) => figure.ariaChecked === "true" && !figure.hidden;

export function isInView(figure) {
  const box = figure.getBoundingClientRect();
  const room = stage.getBoundingClientRect();
  const { offsetLeft, offsetTop, width, height } = visualViewport;
  const across = box.left >= offsetLeft && box.right <= Math.min(room.right, offsetLeft + width) + 1;
  const down = box.top >= offsetTop && box.bottom <= Math.min(room.bottom, offsetTop + height) + 1;
  return box.width > 0 && across && down;
}

function refreshWords() {
  const several = figures().filter((figure) => !figure.hidden).length > 1;
  byId("asking").textContent = several ? "Which of these show the same person?" : "Is this the same person?";
  byId("different").firstChild.textContent = several && !figures().some(isTicked) ? "None of these" : "Different";
  document.querySelector(".keys").style.visibility = several ? "" : "hidden";
}

// Returns whether that candidate is on show.
export function toggle(index) {
  const figure = figures()[index];
  if (!figure || figure.hidden) return false;
  figure.ariaChecked = String(!isTicked(figure));
  refreshWords();
  return true;
}

// The tallest pictures at which all fit. Rather than make them tiny, it shows fewer candidates.
export function fitToScreen() {
  const all = figures();
  if (!stage.offsetParent || !all.length) return;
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
  refreshWords();
}

// Loads a question's pictures off the screen. A candidate with a broken one is left out.
export async function prepare(asked) {
  if (!asked) return null;
  const probeFigure = trackFigure(asked.probe, "Who is this?");
  const made = asked.candidates.map((track) => trackFigure(track, ""));
  const [hasProbe, ...whole] = await Promise.all([probeFigure, ...made].map(hasLoaded));
  const kept = (list) => list.filter((_, place) => hasProbe && whole[place]);
  return { ...asked, probeFigure, candidates: kept(asked.candidates), figures: kept(made) };
}

export function display(prepared) {
  byId("probe").replaceChildren(...(prepared ? [prepared.probeFigure] : []));
  byId("candidates").replaceChildren(...(prepared?.figures ?? []));
  figures().forEach((figure, place) => {
    Object.assign(figure, { role: "checkbox", ariaChecked: "false" });
    figure.querySelector("b").textContent = place + 1;
    figure.onclick = () => toggle(place);
  });
  fitToScreen();
}
