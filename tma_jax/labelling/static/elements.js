// The parts that the views share. Users' text only ever enters as text nodes.

import { address } from "./server.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const button = (text, onclick) => element("button", { type: "button", onclick }, text);

export const paragraph = (text, className = "") => element("p", { className }, text);

export const count = (number, thing) => `${number} ${thing}${number === 1 ? "" : "s"}`;

// How long pictures must be in view before anyone can have seen them.
export const glanceMs = () => Number(document.querySelector("main").dataset.glanceMs);

export function trackFigure(track, ...label) {
  const frames = track.frames.map((id) => element("img", { src: address(`/images/${id}`), alt: track.name }));
  const where = [track.camera, track.title].filter(Boolean).join(" ");
  const lines = [where, track.when, track.delivery].filter(Boolean).map((text) => element("bdi", {}, text));
  const caption = element("figcaption", {}, element("b", {}, ...label), ...lines);
  return element("figure", { title: track.name }, element("div", {}, ...(frames.length ? frames : ["Pictures missing"])), caption);
}

// Nobody may judge a picture that has not appeared.
export async function hasLoaded(container) {
  const images = [...container.querySelectorAll("img")];
  const results = await Promise.allSettled(images.map((image) => image.decode()));
  return images.length > 0 && results.every((result) => result.status === "fulfilled");
}
