// Shows a prediction: the verdict, the probabilities and the phrases that decided it.
import { element, part, percent } from "./dom.js";
import { showStatus } from "./status.js";

const BARS = 6;
const PHRASES = 5;
const STRONGEST_TINT = 0.55; // The text must stay readable on top of it.

export function showPrediction(model, text, prediction) {
  const chosen = prediction.labels ?? [prediction.label];
  const ranked = Object.entries(prediction.probabilities).sort((one, other) => other[1] - one[1]);
  showVerdict(model, prediction, chosen, ranked[0][1]);
  showBars(model, ranked, chosen, prediction.abstained);
  showExplanation(model, text, prediction.explanation);
}

function showVerdict(model, { score, certainty, abstained, truncated }, chosen, highestProbability) {
  const tokens = model.limits.max_tokens.toLocaleString("en");
  const notes = [
    score < highestProbability && "Another label is more likely, but the model's precision or recall target decided.",
    truncated && `This text is too long, so the model read only part of it. Its limit is ${tokens} tokens.`,
  ];
  const names = element("bdi", "", chosen.join(", "));
  if (!abstained) {
    const headline = chosen.length ? names : "None of the labels applies to this text.";
    const probability = score && `Its probability is ${score > 0.999 ? "over 99.9%" : percent(score)}.`;
    showStatus("answer", headline, model.threshold ? comparison(certainty, model.threshold) : probability, ...notes);
  } else if (certainty < model.threshold) {
    const guess = chosen.length ? names : "that no label applies";
    const advice = element("span", "", "Its best guess is ", guess, ". Do not rely on it.");
    const reason = comparison(certainty, model.threshold);
    showStatus("abstention", "The model abstains, because it is not sure.", reason, advice, ...notes);
  } else {
    const advice = "It knows none of the words, so do not rely on the probabilities below.";
    showStatus("abstention", "The model abstains, because it cannot read this text.", advice, ...notes);
  }
}

function comparison(certainty, threshold) {
  // Rounding must not give "97.0% is below 97.0%".
  const decimals = [1, 2, 3, 4].find((each) => percent(certainty, each) !== percent(threshold, each));
  const [own, needed] = [percent(certainty, decimals), percent(threshold, decimals)];
  const verb = certainty < threshold ? "is below" : "meets";
  return `The model's certainty is ${own}, which ${verb} its threshold of ${needed}.`;
}

function showBars({ labels, label_thresholds }, ranked, chosen, abstained) {
  // A label with a low threshold can be chosen from far down the list.
  const shown = ranked.filter(([label], place) => place < BARS || chosen.includes(label));
  const rows = shown.map(([label, probability]) => {
    const row = rowOf(chosen.includes(label) && !abstained ? "chosen" : "", label, percent(probability));
    row.style.setProperty("--share", percent(probability));
    if (label_thresholds) row.style.setProperty("--threshold", percent(label_thresholds[labels.indexOf(label)]));
    return row;
  });
  part.bars.replaceChildren(...rows);
  part.bars.classList.toggle("with-thresholds", Boolean(label_thresholds));
  part.ticks.hidden = !label_thresholds;
}

function showExplanation(model, text, explanation) {
  part.explanation.hidden = !explanation;
  part.unexplained.hidden = Boolean(explanation);
  if (!explanation) {
    part.unexplained.textContent = model.explainable
      ? "This text is too long to explain. Shorten it to see which phrases decided the answer."
      : "This model cannot show which phrases decided its answer.";
    return;
  }
  const { label, phrases } = explanation;
  const signed = (weight) => (weight < 0 ? "−" : "+") + Math.abs(weight).toFixed(2);
  const rows = phrases.slice(0, PHRASES).map(({ text, weight }) => rowOf(sideOf(weight), text, signed(weight)));
  part.explained.textContent = label;
  part.highlighted.replaceChildren(highlighted(text, phrases));
  part.phrases.replaceChildren(...rows);
}

/** Phrases overlap, so each character is tinted by the total weight of the phrases that it is in. */
function highlighted(text, phrases) {
  const characters = [...text]; // Spans count code points.
  const weights = characters.map(() => 0);
  for (const { start, end, weight } of phrases) {
    for (let place = start; place < end; place++) weights[place] += weight;
  }
  const largest = weights.reduce((most, each) => Math.max(most, Math.abs(each)), Number.EPSILON);
  const marks = document.createDocumentFragment();
  for (let start = 0, end = 0; start < characters.length; start = end) {
    while (weights[end] === weights[start]) end++;
    const mark = element("mark", sideOf(weights[start]), characters.slice(start, end).join(""));
    mark.style.setProperty("--strength", percent((STRONGEST_TINT * Math.abs(weights[start])) / largest));
    marks.append(mark);
  }
  return marks;
}

function rowOf(className, name, figure) {
  return element("li", className, element("bdi", "", name), element("span", "", figure));
}

const sideOf = (weight) => (weight < 0 ? "against" : "for");
