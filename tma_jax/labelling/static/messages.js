// The line under the header: what went wrong, why a key did nothing, and what is being waited for.

const HINT_MS = 4000;
const [banner, hintLine, busyLine] = ["error", "hint", "busy"].map((id) => document.getElementById(id));
const awaited = new Set();
let trouble = ""; // with the connection; it outranks a complaint about one action
let complaint = "";
let hintTimer = null;

function write(line, text) {
  if (line.textContent !== text) line.textContent = text;
  line.hidden = !text;
}

export function reportTrouble(text) {
  trouble = text;
  write(banner, trouble || complaint);
}

export function complain(text) {
  complaint = text;
  write(banner, trouble || complaint);
}

export function retract(text) {
  if (complaint.endsWith(text)) complain("");
}

export function hint(text) {
  write(hintLine, text);
  clearTimeout(hintTimer);
  hintTimer = setTimeout(write, HINT_MS, hintLine, "");
}

export function clearMessages() {
  complain("");
  hint("");
}

export async function whileBusy(text, promise) {
  const entry = { text };
  const showOldest = () => write(busyLine, [...awaited][0]?.text ?? "");
  awaited.add(entry);
  showOldest();
  try {
    return await promise;
  } finally {
    awaited.delete(entry);
    showOldest();
  }
}
