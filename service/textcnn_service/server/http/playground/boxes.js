// The text boxes: one for each of the model's fields, or a single one if it has none.
import { element, part } from "./dom.js";

const drafts = new Map(); // What was typed, for each set of fields that has been shown.
let shownFields;

const boxes = () => [...part.boxes.querySelectorAll("textarea")];
// The server joins fields in the same way.
const joined = (values) => values.map((value) => value.trim()).filter(Boolean).join("\n");

// The server refuses half of a character, which a paste can leave behind.
export const typedValues = () => boxes().map((box) => box.value.toWellFormed());
export const typedText = () => joined(typedValues());

export function fillWith(text) {
  boxes().at(-1).value = text;
}

/** What was typed is kept: in its own boxes if it came from these fields, and otherwise in the last box. */
export function showBoxes(fields) {
  const key = JSON.stringify(fields);
  if (key === shownFields) return;
  const text = typedText();
  const hadFocus = !shownFields || part.boxes.contains(document.activeElement);
  drafts.set(shownFields, typedValues());
  shownFields = key;

  const names = fields.length ? fields : ["Text"];
  part.boxes.replaceChildren(...names.flatMap((name, place) => labelledBox(name, place, place === names.length - 1)));
  const draft = drafts.get(key);
  if (draft && joined(draft) === text) boxes().forEach((box, place) => (box.value = draft[place]));
  else fillWith(text);
  if (hadFocus) boxes().at(text ? -1 : 0).focus();
}

function labelledBox(name, place, isLast) {
  const box = Object.assign(element("textarea", ""), { id: `box-${place}`, rows: isLast ? 3 : 1, dir: "auto" });
  return [Object.assign(element("label", "", name), { htmlFor: box.id }), box];
}
