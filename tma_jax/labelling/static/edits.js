// Sends an edit from a list, says what it did, and offers to take it back.

import { button, paragraph } from "./elements.js";

const warning = (text) => paragraph(text, "warning");

export function undo(list, number) {
  edit(list, "history/undo", { edit: number });
}

export function edit(list, route, body, { seen, then } = {}) {
  const done = ({ said, number, contradictions = [] }) => {
    then?.();
    const offer = number ? [Object.assign(button("Undo", () => undo(list, number), "Z"), { className: "undo" })] : [];
    list.tell(paragraph(said), ...offer, ...contradictions.map(warning));
  };
  list.change(route, body, { seen, done });
}
