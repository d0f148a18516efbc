// The parts that the views share. Users' text only ever enters as text nodes.

import { address } from "./server.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick, key) {
  return element("button", { type: "button", onclick }, text, ...(key ? [" ", element("kbd", {}, key)] : []));
}

export const paragraph = (text, className = "") => element("p", { className }, text);

export const item = (...children) => element("article", { className: "item" }, ...children);
export const actions = (...buttons) => element("div", { className: "actions" }, ...buttons);
export const tracksRow = (figures) => element("div", { className: "tracks" }, ...figures);

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

// How long pictures must be in view before anyone can have seen them.
export const glanceMs = () => Number(document.querySelector("main").dataset.glanceMs);

export const pictures = (track) => track.frames.map((id) => element("img", { src: address(`/images/${id}`), alt: track.name }));

export function trackFigure(track, ...label) {
  const frames = pictures(track);
  const where = [track.camera, track.title].filter(Boolean).join(" ");
  const lines = [where, track.when, track.delivery, track.unclear && "Mostly behind someone else"].filter(Boolean).map((text) => element("bdi", {}, text));
  const caption = element("figcaption", {}, element("b", {}, ...label), ...lines);
  return element("figure", { title: track.name }, element("div", {}, ...(frames.length ? frames : ["Pictures missing"])), caption);
}

// Whether a key is meant for the view, and not for a field, a dialog or the browser.
export function isShortcut(event) {
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  return !modified && !document.querySelector("dialog[open]") && !event.target.matches?.("[type=search], select");
}

// Nobody may judge a picture that has not appeared.
export async function hasLoaded(container) {
  const images = [...container.querySelectorAll("img")];
  const results = await Promise.allSettled(images.map((image) => image.decode()));
  return images.length > 0 && results.every((result) => result.status === "fulfilled");
}
