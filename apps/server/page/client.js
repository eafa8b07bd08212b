// The page's requests. Addresses are relative, so that it works under a proxy's prefix too.

// `kind` is "gone", "key", "context", "unavailable" or "other".
class Failure extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

function failureOf(status, error) {
  const message = error?.message ?? `The server answered with status ${status}.`;
  if (error?.code === "context_length_exceeded") {
    return new Failure("context", message);
  }
  if (error?.code === "loading") {
    return new Failure("unavailable", "The model is loading.");
  }
  return new Failure({ 401: "key", 503: "unavailable" }[status] ?? "other", message);
}

// fetch takes only Latin-1 in a header, and sends each character as one byte. The server's key is in UTF-8.
const asBytes = (text) => Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join("");

async function call(path, key, options = {}) {
  const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${asBytes(key)}` }) };
  let response;
  try {
    response = await fetch(path, { ...options, headers, cache: "no-store" });
  } catch {
    throw new Failure("gone", "The server cannot be reached. Is it still running?");
  }
  if (!response.ok) {
    const body = await response.json().catch(() => null);
    throw failureOf(response.status, body?.error);
  }
  return response;
}

// The names of the models that can chat.
export async function listModels(key) {
  await call("health", key);
  const { data } = await (await call("v1/models", key)).json();
  return data.filter((model) => model.kind !== "speech").map((model) => model.id);
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) {
      return;
    }
    const lines = (rest + value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}

// Yields the chunks of a chat completion. A stream that ends early is a Failure, even if `signal` ended it.
export async function* streamChat(request, key, signal) {
  const response = await call("v1/chat/completions", key, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ ...request, stream: true, stream_options: { include_usage: true } }),
    signal,
  });
  for await (const line of linesOf(response)) {
    if (!line.startsWith("data:")) {
      continue;
    }
    const data = line.slice("data:".length).trim();
    if (data === "[DONE]") {
      return;
    }
    const chunk = JSON.parse(data);
    if (chunk.error) {
      throw failureOf(500, chunk.error);
    }
    yield chunk;
  }
  throw new Failure("gone", "The connection to the server was lost.");
}
