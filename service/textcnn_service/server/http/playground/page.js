// Keeps the page in step with what is typed and with the server: it decides when to ask, and when to ask again.
import { describeServer, ModelChangedError, predict } from "./api.js";
import { fillWith, showBoxes, typedText, typedValues } from "./boxes.js";
import { copyCurl, showCurl } from "./curl.js";
import { part } from "./dom.js";
import { announceChange, describeModel, listModels } from "./models.js";
import { showPrediction } from "./prediction.js";
import { markOutdated, showProblem, showStatus, showWaiting } from "./status.js";

const TYPING_PAUSE_SECONDS = 0.1;
const MODEL_CHECK_SECONDS = 5;
const LONGEST_BACKOFF_SECONDS = 15;

let server; // What it last said about itself.
let isAnswered = false; // Whether the answer on the page is for the text and the model on the page.
let failuresInARow = 0;
let inFlight, timer;

const chosenModel = () => server?.models[part.model.selectedIndex];

/** There is only ever one update, running or planned, so an old reply can never replace a newer one. */
function planUpdate(seconds, { checkModels }) {
  inFlight?.abort();
  clearTimeout(timer);
  // A hidden tab asks for nothing. It catches up when it is shown again.
  timer = setTimeout(() => document.hidden || update(checkModels), 1000 * seconds);
}

const updateNow = () => planUpdate(0, { checkModels: true });

async function update(checkModels) {
  const { signal } = (inFlight = new AbortController());
  try {
    if (checkModels) adopt(await describeServer(signal));
    if (!isAnswered) await answer(signal);
    failuresInARow = 0;
    planUpdate(MODEL_CHECK_SECONDS, { checkModels: true });
  } catch (error) {
    if (signal.aborted) return;
    if (error instanceof ModelChangedError && !checkModels) updateNow();
    else fail(error);
  }
}

async function answer(signal) {
  const [model, text] = [chosenModel(), typedText()];
  if (text) {
    showPrediction(model, text, await predict(model, text, signal));
  } else {
    showStatus("empty", "Type a text, and the model's answer will appear here.");
  }
  isAnswered = true;
}

function fail(error) {
  isAnswered = false;
  const backoff = Math.min(2 ** failuresInARow++, LONGEST_BACKOFF_SECONDS);
  const seconds = error.isTemporary && Math.max(backoff, error.retryAfterSeconds);
  showProblem(error, seconds);
  if (seconds) planUpdate(seconds, { checkModels: true });
}

function adopt(description) {
  if (JSON.stringify(description) === JSON.stringify(server)) return;
  const before = chosenModel();
  server = description;
  listModels(server.models);
  showModel();
  if (before) announceChange(before, chosenModel());
  forgetAnswer();
}

function showModel() {
  const model = chosenModel();
  describeModel(model, model.version === server.demoVersion);
  showBoxes(model.text_fields);
}

function forgetAnswer() {
  isAnswered = false;
  markOutdated();
  if (server) showCurl(chosenModel(), typedValues(), server.needsKey);
}

function onEdit() {
  forgetAnswer();
  planUpdate(TYPING_PAUSE_SECONDS, { checkModels: !server || failuresInARow > 0 });
}

part.boxes.oninput = onEdit;
part.model.onchange = () => {
  part.change.textContent = "";
  showModel();
  onEdit();
};
for (const example of part.examples.querySelectorAll("button")) {
  example.onclick = () => {
    fillWith(example.textContent);
    onEdit();
  };
}
part.retryNow.onclick = () => {
  markOutdated();
  updateNow();
};
part.copy.onclick = copyCurl;
document.onvisibilitychange = window.ononline = updateNow;

showBoxes([]);
showWaiting();
updateNow();
