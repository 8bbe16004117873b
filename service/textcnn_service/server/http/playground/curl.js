// The curl command for the text in the boxes, and the button that copies it.
import { predictUrl } from "./api.js";
import { part } from "./dom.js";

const PLACEHOLDER = "Your text here";
const LONGEST_ARGUMENT = 30_000; // Characters. Linux refuses an argument of over 128 KB.

const quoted = (value) => `'${value.replaceAll("'", "'\\''")}'`;
// JSON leaves these control characters as they are, and a terminal would act on them.
const withoutControls = (json) => json.replace(/[\x7f-\x9f]/g, (each) => `\\u00${each.charCodeAt(0).toString(16)}`);

export function showCurl(model, typedValues, needsKey) {
  const values = typedValues.some(Boolean) ? typedValues : typedValues.map(() => PLACEHOLDER);
  const fields = model.text_fields.map((name, place) => [name, values[place]]);
  const text = fields.length ? Object.fromEntries(fields) : values[0];
  const body = withoutControls(JSON.stringify({ text, top_k: 3 }));
  const key = needsKey ? ' -H "Authorization: Bearer $API_KEY"' : "";
  const data = body.length > LONGEST_ARGUMENT ? `@- <<'JSON'\n${body}\nJSON` : quoted(body);
  part.curl.textContent = `curl ${quoted(predictUrl(model))}${key} -d ${data}`;
  part.copied.textContent = "";
  part.keyHint.hidden = !needsKey;
  part.shell.hidden = false;
}

export async function copyCurl() {
  let isCopied = true;
  try {
    await navigator.clipboard.writeText(part.curl.textContent);
  } catch {
    // The clipboard API exists only on HTTPS and localhost, and may be refused.
    getSelection().selectAllChildren(part.curl);
    isCopied = document.execCommand("copy");
  }
  part.copied.textContent = isCopied ? "The command is copied." : "The command is selected. Copy it with your keyboard.";
}
