// The card under the text boxes. It holds the model's verdict, or says why there is none. Screen readers read it out.
import { element, part } from "./dom.js";

const PATIENCE_MS = 500; // Most answers come sooner, and a message on every key press would flicker.
let patience;

/** `kind` sets the colour. Only the kinds "answer" and "abstention" are shown with probabilities and phrases. */
export function showStatus(kind, headline, ...notes) {
  clearTimeout(patience);
  patience = undefined;
  part.answer.ariaBusy = "false";
  part.verdict.dataset.kind = kind;
  part.result.hidden = !["answer", "abstention"].includes(kind);
  part.retry.hidden = kind !== "problem";
  const lines = [element("p", "headline", headline), ...notes.filter(Boolean).map((note) => element("p", "", note))];
  // A screen reader would repeat a message that is written again.
  const isNew = lines.map((line) => line.textContent).join("") !== part.status.textContent;
  if (isNew) part.status.replaceChildren(...lines);
}

export const showWaiting = () => showStatus("waiting", "The page is waiting for the server…");

/** Fades what is shown at once, and removes it if nothing replaces it soon. */
export function markOutdated() {
  if (part.verdict.dataset.kind === "waiting") return;
  part.answer.ariaBusy = "true";
  patience ??= setTimeout(showWaiting, PATIENCE_MS);
}

export function showProblem({ message, reason }, retrySeconds) {
  showStatus("problem", message, reason && `The server said: ${reason}`);
  const unit = retrySeconds === 1 ? "second" : "seconds";
  part.nextTry.textContent = retrySeconds ? `The page will try again within ${retrySeconds} ${unit}.` : "";
}
