// The audit's own view. Its questions are asked in the view of all questions.

import { byId } from "./elements.js";
import { complain, whileBusy } from "./messages.js";
import { request } from "./server.js";

export const AUDIT = {
  view: "auditing",
  ending: "audit",
  question: "audit/question",
  answer: "audit/answer",
  undo: "audit/undo",
};

function show({ summary, open }) {
  byId("audit-summary").textContent = summary;
  byId("continue-audit").hidden = !open;
  return true;
}

export const showAudit = () => request("audit").then(show, (error) => complain(error.message));

byId("continue-audit").onclick = () => (location.hash = AUDIT.view);
byId("start-audit").onclick = async () => {
  const drop = "An audit is still open. Drop it and draw new questions? Your answers are kept.";
  if (!byId("continue-audit").hidden && !confirm(drop)) return;
  byId("start-audit").disabled = true;
  complain("");
  try {
    const audit = await whileBusy("Drawing the questions…", request("audit", { body: {} }));
    show(audit);
    if (audit.open) location.hash = AUDIT.view;
  } catch (error) {
    complain(error.message);
  }
  byId("start-audit").disabled = false;
};
