// The list of models, and what the page says about the chosen one.
import { element, part, percent } from "./dom.js";

export function listModels(models) {
  const chosen = part.model.value;
  // Without a value of its own, an option loses the extra spaces in its name.
  part.model.replaceChildren(...models.map(({ name }) => new Option(name, name, false, name === chosen)));
  part.chooser.hidden = false;
}

export function describeModel({ labels, label_thresholds, threshold, version }, isDemo) {
  const count = labels.length.toLocaleString("en");
  const sentences = [
    `The model has ${count} labels, and ${label_thresholds ? "a text can get several or none" : "chooses one"}.`,
    threshold && `It abstains when its certainty is below ${percent(threshold)}.`,
    `Its version is ${version}.`,
  ];
  part.summary.textContent = sentences.filter(Boolean).join(" ");
  part.labels.replaceChildren(...labels.map((label) => element("li", "", element("bdi", "", label))));
  part.about.hidden = false;
  part.demo.hidden = part.examples.hidden = !isDemo;
}

export function announceChange(before, now) {
  if (before.name !== now.name) {
    part.change.textContent = `The server no longer has “${before.name}”, so the page now uses “${now.name}”.`;
  } else if (before.version !== now.version) {
    part.change.textContent = `The server has loaded another version of “${now.name}”.`;
  }
}
