// Calls to the server, and a plain message for each way in which they fail.
const TIMEOUT_MS = 30_000;
const LONGEST_RETRY_AFTER_SECONDS = 300;

const NO_CONNECTION = "The page cannot reach the server. Check that the server is running.";
const NO_REPLY = "The server is taking too long to answer.";
const NOT_OUR_REPLY = "The reply did not come from the model server. Check the proxy in front of it.";
const MESSAGE_BY_STATUS = {
  401: "The server needs a valid API key. Try again, and enter the key as the password, with any user name.",
  403: "You are not allowed to use this server.",
  413: "This text is too large for the server. Try a shorter one.",
  422: "The server cannot use this text.",
  429: "The server is too busy to answer.",
  502: "The proxy cannot reach the server. The server may be restarting.",
  503: "The server is not available at the moment.",
  504: NO_REPLY,
};
// Sending the same request again cannot help, and after a 401 the browser would keep asking for the key.
const LASTING_STATUSES = [400, 401, 403, 413, 422];

class ServerError extends Error {
  constructor(message, { status, reason, retryAfterSeconds = 0 } = {}) {
    super(message);
    Object.assign(this, { status, reason, retryAfterSeconds, isTemporary: !LASTING_STATUSES.includes(status) });
  }
}

/** The server's model is no longer the one that the page describes. */
export class ModelChangedError extends ServerError {}

// Relative, for proxies that add a prefix, and without the address's credentials, which fetch refuses.
const url = (path) => new URL(path, location.origin + location.pathname).href;
export const predictUrl = (model) => url(`models/${encodeURIComponent(model.name)}/predict`);

async function call(address, signal, options = {}) {
  const timeout = AbortSignal.timeout(TIMEOUT_MS);
  let response, content;
  try {
    response = await fetch(address, { ...options, cache: "no-store", signal: AbortSignal.any([signal, timeout]) });
    content = await response.text();
  } catch {
    throw new ServerError(timeout.aborted ? NO_REPLY : NO_CONNECTION);
  }
  signal.throwIfAborted();
  const body = jsonOrNull(content); // A proxy's error page is usually HTML.
  if (response.ok && body) return body;
  if (response.ok) throw new ServerError(NOT_OUR_REPLY);
  const { status, headers } = response;
  throw new ServerError(MESSAGE_BY_STATUS[status] ?? `The request failed with status ${status}.`, {
    status,
    reason: typeof body?.error === "string" ? body.error : undefined,
    retryAfterSeconds: Math.min(Number(headers.get("retry-after")) || 0, LONGEST_RETRY_AFTER_SECONDS),
  });
}

function jsonOrNull(content) {
  try {
    return JSON.parse(content);
  } catch {
    return null;
  }
}

export async function describeServer(signal) {
  const { models } = await call(url("models"), signal);
  if (!models?.length) throw new ServerError(NOT_OUR_REPLY);
  const { needs_key, demo_version } = await call(url("ui/server.json"), signal);
  return { models, needsKey: needs_key, demoVersion: demo_version };
}

export async function predict(model, text, signal, explain = model.explainable) {
  let prediction;
  try {
    prediction = await call(predictUrl(model), signal, { method: "POST", body: JSON.stringify({ text, explain }) });
  } catch (error) {
    // A text that is too long to explain can still get a label.
    if (explain && error.status === 422) return predict(model, text, signal, false);
    throw error.status === 404 ? new ModelChangedError("The server cannot find this model.") : error;
  }
  if (prediction.version !== model.version) throw new ModelChangedError("The server is changing its model.");
  return prediction;
}
