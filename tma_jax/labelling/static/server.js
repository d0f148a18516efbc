// All talk with the server.

import { reportTrouble, retract } from "./messages.js";

const PATIENCE_MS = 3000;
const DOWN = "The server does not answer, so nothing can be changed. Start tma label again; what was stored is safe.";
const NO_REPLY = "No reply came from the server.";
let workspace = null;
let trouble = "";

export const isOnline = () => !trouble;

// Every address names the workspace that this tab first met, so that no other one can reply.
export function address(path, parameters = {}) {
  return `${path}?${new URLSearchParams(workspace ? { ...parameters, workspace } : parameters)}`;
}

export async function request(route, { body, parameters, signal } = {}) {
  const post = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(address(`/api/${route}`, parameters), { ...post, signal }).catch(() => null);
  const content = await response?.json().catch(() => null);
  if (response?.ok && content) return content;
  throw Object.assign(new Error(content?.error ?? NO_REPLY), { status: response?.status, content });
}

// Whether the server is up, and still serves this tab's workspace.
export async function checkConnection() {
  try {
    ({ workspace } = await request("workspace", { signal: AbortSignal.timeout(PATIENCE_MS) }));
    if (trouble) retract(NO_REPLY);
    trouble = "";
  } catch (error) {
    trouble = error.status ? error.message : DOWN;
  }
  reportTrouble(trouble);
  document.dispatchEvent(new Event("connection"));
  return isOnline();
}
