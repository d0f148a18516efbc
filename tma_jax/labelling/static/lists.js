// What the People and History views share: a searchable list whose items can be acted on.

import { send } from "./conflict.js";
import { button, glanceMs, hasLoaded, trackFigure } from "./elements.js";
import { enlarge } from "./enlarge.js";
import { clearMessages, complain, whileBusy } from "./messages.js";
import { isOnline, request } from "./server.js";

// A click on the pictures enlarges the tracks of `compared`, side by side.
export function listedFigure(track, compared, ...label) {
  const figure = trackFigure(track, ...label);
  figure.firstChild.onclick = () => enlarge(...compared);
  return figure;
}

// `rowsOf` turns a reply into pairs of a row and the function that makes its element.
// `afterLoad` gets the reply, and refreshes whatever else of the view rests on it.
export function listView({ name, rowsOf, loading, afterLoad }) {
  const view = document.querySelector(`[data-view=${name}]`);
  const form = view.querySelector("form");
  const list = view.querySelector(".list");
  const outcome = view.querySelector(".outcome");
  let listed = new Map(); // the elements, by the text of their rows
  let page = 0;
  let latest = 0;
  let pending = 0; // loads that the person has asked for

  const parameters = (wanted) => ({ ...Object.fromEntries(new FormData(form)), page: wanted });

  // The list has shifted under the pointer, so a click that was meant for the old one must find nothing.
  function holdStill() {
    view.inert = true;
    setTimeout(() => (view.inert = false), glanceMs());
  }

  function showPager({ pages, total }) {
    const turnTo = (number) => () => lookElsewhere(number);
    const previous = Object.assign(button("Previous", turnTo(page - 1)), { disabled: page === 0 });
    const next = Object.assign(button("Next", turnTo(page + 1)), { disabled: page + 1 === pages });
    const parts = pages > 1 ? [previous, `Page ${page + 1} of ${pages}, ${total} in all`, next] : [`${total} in all`];
    view.querySelector(".pager").replaceChildren(...parts);
  }

  // Rows that have not changed keep their elements.
  function show(found) {
    const earlier = listed;
    listed = new Map();
    for (const [row, make] of rowsOf(found)) {
      const text = JSON.stringify(row);
      listed.set(text, earlier.get(text) ?? make(row));
    }
    const wanted = new Set(listed.values());
    for (const child of [...list.children]) if (!wanted.has(child)) child.remove();
    [...wanted].forEach((made, place) => list.children[place] === made || list.insertBefore(made, list.children[place] ?? null));
    page = found.page;
    showPager(found);
    afterLoad(found);
  }

  async function load(wanted = page) {
    const turn = ++latest;
    pending++;
    try {
      const found = await whileBusy(loading, request(name, { parameters: parameters(wanted) }));
      if (turn === latest) show(found);
    } catch (error) {
      complain(error.message);
    } finally {
      pending--;
    }
  }

  // Takes in changes that were made elsewhere. Tracks keep their ticks.
  async function follow() {
    if (pending || view.inert) return false;
    const turn = latest;
    const found = await request(name, { parameters: { ...parameters(page), again: 1 } });
    if (turn !== latest || view.inert) return false;
    const pointedAt = list.querySelector("article:hover");
    // What a click or a key would now act on.
    const targets = () => JSON.stringify([pointedAt?.getBoundingClientRect(), list.querySelector(".pair")?.dataset.ids]);
    const before = targets();
    const ticked = [...list.querySelectorAll("[name=track]:checked")].map((box) => box.value);
    show(found);
    for (const box of list.querySelectorAll("[name=track]")) box.checked = ticked.includes(box.value);
    if (targets() !== before) holdStill();
    return true;
  }

  // Says what an action led to, until the next one.
  function tell(...children) {
    outcome.replaceChildren(...children, button("Close", () => tell()));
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
  async function change(route, body, { doing = "Saving…", seen = [], done }) {
    view.inert = true;
    tell();
    try {
      complain("");
      const loaded = await Promise.all(seen.map(hasLoaded));
      if (loaded.includes(false)) throw new Error("A picture did not load.");
      const reply = await send(doing, route, body);
      if (reply) done(reply);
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
  return { view, form, enter, follow, change, choose, tell };
}
