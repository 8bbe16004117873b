// Texts and labels only ever reach the page as text nodes.
const BARS = 6;
const PHRASES = 5;
const TYPING_PAUSE_MS = 80;

const part = Object.fromEntries([...document.querySelectorAll("[id]")].map((each) => [each.id, each]));
// Built without the address's credentials, which fetch refuses, and relative, for proxies that add a prefix.
const url = (path) => new URL(path, location.origin + location.pathname).href;
let models = [];
let typing;
let inFlight;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function notify(message, isError = false) {
  part.notice.textContent = message;
  part.notice.classList.toggle("error", isError);
}

async function call(address, options) {
  const response = await fetch(address, options);
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

function showCurl(address, text) {
  const quoted = (value) => `'${value.replaceAll("'", "'\\''")}'`;
  const key = "needsKey" in document.body.dataset ? ' -H "Authorization: Bearer $API_KEY"' : "";
  part.curl.textContent = `curl ${quoted(address)}${key} -d ${quoted(JSON.stringify({ text, top_k: 3 }))}`;
  part.copy.textContent = "Copy";
}

function showBars({ label, labels = [label], probabilities }) {
  const likeliest = Object.entries(probabilities).sort((one, other) => other[1] - one[1]);
  part.bars.replaceChildren(
    ...likeliest.slice(0, Math.max(BARS, labels.length)).map(([name, probability]) => {
      const share = `${(100 * probability).toFixed(1)}%`;
      const row = element("li", labels.includes(name) ? "chosen" : "", element("span", "", name), element("span", "", share));
      row.style.setProperty("--share", share);
      return row;
    }),
  );
}

function showExplanation(text, { label, phrases }) {
  const characters = [...text]; // Spans count code points.
  const heat = characters.map(() => 0);
  for (const { start, end, weight } of phrases) {
    for (let place = start; place < end; place++) heat[place] += weight;
  }
  const hottest = heat.reduce((most, each) => Math.max(most, Math.abs(each)), 1e-9);
  const side = (weight) => (weight < 0 ? "against" : "for");
  const marks = document.createDocumentFragment();
  for (let start = 0, end = 0; start < characters.length; start = end) {
    while (heat[end] === heat[start]) end++;
    const mark = element("mark", side(heat[start]), characters.slice(start, end).join(""));
    mark.style.setProperty("--strength", `${(60 * Math.abs(heat[start])) / hottest}%`);
    marks.append(mark);
  }
  part.explained.textContent = label;
  part.highlighted.replaceChildren(marks);
  part.phrases.replaceChildren(
    ...phrases.slice(0, PHRASES).map(({ text, weight }) => {
      const signed = (weight > 0 ? "+" : "−") + Math.abs(weight).toFixed(2);
      return element("li", side(weight), element("span", "", text), element("span", "", signed));
    }),
  );
}

async function classify() {
  const model = models[part.model.selectedIndex];
  const address = url(`models/${encodeURIComponent(model.name)}/predict`);
  const text = part.text.value.toWellFormed();
  showCurl(address, text);
  inFlight?.abort(); // Or a slow answer could overwrite a newer one.
  const { signal } = (inFlight = new AbortController());
  try {
    const body = JSON.stringify({ text, explain: model.explainable });
    const prediction = await call(address, { method: "POST", body, signal });
    part.about.textContent = `${model.labels.length} labels, version ${prediction.version}`;
    part.result.hidden = !text.trim();
    part.why.hidden = !prediction.explanation;
    showBars(prediction);
    if (prediction.explanation) showExplanation(text, prediction.explanation);
    const notes = [
      prediction.abstained && "The model abstained: do not rely on this label.",
      prediction.truncated && `Only ${model.limits.max_tokens} tokens were read.`,
      !model.explainable && "This model cannot show its deciding phrases.",
    ];
    notify(text.trim() ? notes.filter(Boolean).join(" ") : "");
  } catch (error) {
    if (signal.aborted) return;
    part.result.hidden = true;
    notify(error.message, true);
  }
}

part.model.onchange = classify;
part.text.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(classify, TYPING_PAUSE_MS);
};
part.copy.onclick = async () => {
  getSelection().selectAllChildren(part.curl);
  // The clipboard API exists only on HTTPS and localhost.
  await (navigator.clipboard?.writeText(part.curl.textContent) ?? document.execCommand("copy"));
  part.copy.textContent = "Copied";
};

try {
  ({ models } = await call(url("models")));
  part.model.append(...models.map(({ name }) => new Option(name)));
  await classify();
} catch (error) {
  notify(error.message, true);
}
