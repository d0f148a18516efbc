// What the People and History views share: a searchable list whose items can be acted on.

import { button, element, glanceMs, hasLoaded, trackFigure } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { clearMessages, complain, whileBusy } from "./messages.js";
import { isOnline, request } from "./server.js";

export const item = (...children) => element("article", { className: "item" }, ...children);
export const actions = (...buttons) => element("div", { className: "actions" }, ...buttons);
export const tracksRow = (figures) => element("div", { className: "tracks" }, ...figures);

// A click on the pictures enlarges the tracks of `compared`, side by side.
export function listedFigure(track, compared, ...label) {
  const figure = trackFigure(track, ...label);
  figure.firstChild.onclick = () => enlarge(...compared);
  return figure;
}

// `afterLoad` gets the reply, and refreshes whatever else of the view rests on it.
export function listView({ name, key, itemOf, loading, afterLoad }) {
  const view = document.querySelector(`[data-view=${name}]`);
  const form = view.querySelector("form");
  const list = view.querySelector(".list");
  const outcome = view.querySelector(".outcome");
  let listed = new Map(); // by the row's ID: its text and its element
  let page = 0;
  let latest = 0;
  let pending = 0; // loads that the person has asked for

  const parameters = (wanted) => ({ ...Object.fromEntries(new FormData(form)), page: wanted });
  const entryOf = (row) => ({ text: JSON.stringify(row), item: itemOf(row) });

  // The list has shifted under the pointer, so a click that was meant for the old one must find nothing.
  function holdStill() {
    view.inert = true;
    setTimeout(() => (view.inert = false), glanceMs());
  }

  async function showRest(found) {
    page = found.page;
    const turnTo = (number) => () => lookElsewhere(number);
    view.querySelector(".pager").replaceChildren(
      Object.assign(button("Previous", turnTo(page - 1)), { disabled: page === 0 }),
      `Page ${page + 1} of ${found.pages}, ${found.total} in all`,
      Object.assign(button("Next", turnTo(page + 1)), { disabled: page + 1 === found.pages }),
    );
    await afterLoad(found);
  }

  async function load(wanted = page) {
    const turn = ++latest;
    pending++;
    try {
      const found = await whileBusy(loading, request(name, { parameters: parameters(wanted) }));
      if (turn !== latest) return;
      listed = new Map(found[key].map((row) => [row.id, entryOf(row)]));
      list.replaceChildren(...[...listed.values()].map(({ item }) => item));
      await showRest(found);
    } catch (error) {
      complain(error.message);
    } finally {
      pending--;
    }
  }

  // Takes in changes that were made elsewhere. The rows keep their order and their ticks.
  async function follow() {
    if (pending || view.inert) return false;
    const turn = latest;
    const found = await request(name, { parameters: { ...parameters(page), again: 1 } });
    if (turn !== latest || view.inert) return false;
    const rows = new Map(found[key].map((row) => [row.id, row]));
    const pointedAt = list.querySelector("article:hover");
    const layout = () => String([pointedAt?.getBoundingClientRect().top, pointedAt?.offsetHeight]);
    const before = layout();
    for (const [id, { item }] of listed) if (!rows.has(id) && listed.delete(id)) item.remove();
    for (const [id, row] of rows) {
      const old = listed.get(id);
      if (old?.text === JSON.stringify(row)) continue;
      const { item } = listed.set(id, entryOf(row)).get(id);
      const ticked = [...(old?.item.querySelectorAll(":checked") ?? [])].map((box) => box.value);
      for (const box of item.querySelectorAll("input")) box.checked = ticked.includes(box.value);
      if (old) old.item.replaceWith(item);
      else list.append(item);
    }
    if (layout() !== before) holdStill();
    await showRest(found);
    return true;
  }

  // Says what an action led to, until the next one.
  function tell(...children) {
    outcome.replaceChildren(...children, button("Dismiss", () => tell()));
    outcome.hidden = !children.length;
  }

  // What was listed earlier may be out of date, so it takes no clicks meanwhile.
  async function enter() {
    tell();
    view.inert = true;
    await load();
    view.inert = false;
  }

  // Sends a change that rests on the pictures in `seen`, hands the reply to `done`, and lists anew.
  async function change(route, body, { doing, seen = [], done }) {
    view.inert = true;
    tell();
    try {
      complain("");
      const loaded = await Promise.all(seen.map(hasLoaded));
      if (loaded.includes(false)) throw new Error("A picture did not load.");
      done(await whileBusy(doing, request(route, { body })));
    } catch (error) {
      complain(`Not confirmed. ${error.message}`);
    }
    await load();
    holdStill();
  }

  function lookElsewhere(wanted) {
    tell();
    clearMessages();
    load(wanted).then(() => view.scrollTo(0, 0));
  }

  function choose(field, value) {
    form[field].value = value;
    lookElsewhere(0);
  }

  form.oninput = () => lookElsewhere(0);
  form.onsubmit = (event) => event.preventDefault();
  document.addEventListener("connection", () => (view.querySelector("fieldset").disabled = !isOnline()));
  return { enter, follow, change, choose, tell };
}
