// The conversation and what the user can do with it. A message that gets no reply goes back to the box it was typed in.
import { listModels, streamChat } from "./client.js";
import { scrollToEnd, showMessages } from "./messages.js";
import { checkSettings, offerModels, openSettings, sampling, setting, startSettings } from "./settings.js";
import { storedChat } from "./storage.js";

const RECONNECT_MS = 1000;
const LEAST_PAUSE_MS = 40;

const byId = (id) => document.getElementById(id);
const input = byId("input");

let messages = [];
let running = null; // while a reply grows: {controller, reply, undo}
let showing = 0;
let showMs = 0; // that the last showing took
let reconnection = 0;

// ---- Showing and keeping ----

function show() {
  const start = performance.now();
  clearTimeout(showing);
  showing = 0;
  showMessages(messages, running !== null, regenerate);
  byId("send").textContent = running ? "Stop" : "Send";
  showMs = performance.now() - start;
}

// However fast a reply comes and however long it grows, most of the time is left to the user, and to a model that runs
// on the same cores.
function showSoon() {
  showing ||= setTimeout(show, Math.max(LEAST_PAUSE_MS, 4 * showMs));
}

function fitInput() {
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

function setDraft(text) {
  input.value = text;
  fitInput();
}

function notify(text, { isFault = false, action, run } = {}) {
  byId("notice").hidden = !text;
  byId("notice").className = isFault ? "fault" : "";
  byId("notice-text").textContent = text;
  Object.assign(byId("notice-action"), { hidden: !action, textContent: action ?? "", onclick: run });
}

function report(failure) {
  const sentence = failure.message.replace(/^./, (letter) => letter.toUpperCase());
  if (failure.kind === "key") {
    const text = setting("key") ? "The server refused the API key." : "This server needs an API key.";
    notify(text, { isFault: true, action: "Enter the key", run: () => openSettings("key") });
  } else if (failure.kind === "context") {
    const action = messages.length > 0 ? "New chat" : "";
    notify(`The context is full. ${sentence}`, { isFault: true, action, run: newChat });
  } else {
    notify(sentence, { isFault: true });
  }
}

const save = () => storedChat.save({ messages, draft: input.value });

function restore() {
  const stored = storedChat.load();
  const isMessage = (message) => typeof message?.content === "string" && ["user", "assistant"].includes(message.role);
  messages = Array.isArray(stored.messages) ? stored.messages.filter(isMessage) : [];
  setDraft(typeof stored.draft === "string" ? stored.draft : "");
}

// ---- Replies ----

function describeSpeed({ predicted_n, predicted_per_second, prompt_n, prompt_per_second, cache_n }) {
  const rate = (value) => `${value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 })} tokens/s`;
  const reply = predicted_per_second ? `${predicted_n} tokens at ${rate(predicted_per_second)}` : "";
  const prompt = prompt_per_second ? `prompt ${prompt_n} at ${rate(prompt_per_second)}` : "";
  return [reply, prompt, cache_n ? `${cache_n} cached` : ""].filter(Boolean).join(" · ");
}

function takeChunk(reply, chunk) {
  const choice = chunk.choices?.[0];
  reply.content += choice?.delta?.content ?? "";
  reply.reasoning += choice?.delta?.reasoning_content ?? "";
  if (chunk.timings) {
    reply.figures = describeSpeed(chunk.timings);
  }
  if (choice?.finish_reason === "length") {
    reply.remark = "The reply was cut short: it reached the limit of tokens, or the context is full.";
  } else if (choice?.finish_reason && !reply.content.trim()) {
    reply.remark = "The model gave no answer.";
  }
}

function makeRequest() {
  const system = setting("system").trim() ? [{ role: "system", content: setting("system") }] : [];
  const turns = messages.map(({ role, content, reasoning }) => ({
    role,
    content,
    reasoning_content: reasoning || undefined,
  }));
  return { model: setting("model") || undefined, messages: [...system, ...turns], ...sampling() };
}

// `remark` says why the reply ended early, if it did.
function endReply(remark) {
  const { controller, reply, undo } = running;
  running = null;
  controller.abort();
  if (remark && !reply.content && !reply.reasoning) {
    messages.pop();
    undo();
  } else if (remark) {
    reply.remark = remark;
  }
  byId("announcer").textContent = remark ?? reply.content;
  show();
  save();
}

function stop() {
  if (running) {
    endReply("Stopped.");
  }
}

// Answers the last message. `undo` runs if nothing comes of it.
async function answer(undo) {
  const request = makeRequest();
  const reply = { role: "assistant", content: "", reasoning: "" };
  const controller = new AbortController();
  running = { controller, reply, undo };
  messages.push(reply);
  clearTimeout(reconnection);
  notify("");
  show();
  scrollToEnd();

  try {
    for await (const chunk of streamChat(request, setting("key").trim(), controller.signal)) {
      controller.signal.throwIfAborted();
      takeChunk(reply, chunk);
      showSoon();
    }
    controller.signal.throwIfAborted();
    endReply();
  } catch (failure) {
    if (!controller.signal.aborted) {
      endReply("The reply was interrupted.");
      report(failure);
    }
  }
  if (!setting("model")) {
    connect({ isQuiet: true });
  }
}

// ---- What the user does ----

function send() {
  const content = input.value;
  if (running || !content.trim() || !checkSettings()) {
    return;
  }
  messages.push({ role: "user", content });
  setDraft("");
  answer(() => {
    messages.pop();
    setDraft(input.value ? `${content}\n\n${input.value}` : content);
  });
}

function regenerate() {
  if (!running && checkSettings()) {
    const old = messages.pop();
    input.focus();
    answer(() => messages.push(old));
  }
}

function newChat() {
  stop();
  const old = messages;
  const replace = (next) => {
    messages = next;
    notify("");
    show();
    save();
    input.focus();
  };
  if (old.length > 0) {
    replace([]);
    notify("This is a new chat.", { action: "Bring the last one back", run: () => replace(old) });
  }
}

// An input method's Enter picks a word. Safari ends the composition first, and then only the key code tells.
const isComposing = (event) => event.isComposing || event.keyCode === 229;

// A phone's keyboard has no Shift+Enter, so there Enter starts a new line.
function takeKey(event) {
  const sends = event.ctrlKey || event.metaKey || !matchMedia("(pointer: coarse)").matches;
  if (event.key === "Enter" && !event.shiftKey && !isComposing(event) && sends) {
    event.preventDefault();
    send();
  }
}

// ---- Starting ----

// Learns the models, and tries again for as long as the server is loading or away.
async function connect({ isQuiet = false } = {}) {
  clearTimeout(reconnection);
  try {
    const names = await listModels(setting("key").trim());
    offerModels(names);
    byId("model-name").textContent = setting("model").split("/").at(-1);
    if (!isQuiet && !running) {
      notify(names.length > 0 ? "" : "This server has only a speech model, which cannot chat.");
    }
  } catch (failure) {
    if (!isQuiet) {
      report(failure);
    }
    if (["gone", "unavailable"].includes(failure.kind)) {
      clearTimeout(reconnection);
      reconnection = setTimeout(connect, RECONNECT_MS);
    }
  }
}

byId("composer").addEventListener("submit", (event) => {
  event.preventDefault();
  (running ? stop : send)();
});
byId("new-chat").addEventListener("click", newChat);
byId("open-settings").addEventListener("click", () => openSettings());
input.addEventListener("keydown", takeKey);
input.addEventListener("input", fitInput);

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !isComposing(event) && !byId("settings").open) {
    stop();
  }
});

// A phone may discard a hidden tab with no further event.
document.addEventListener("visibilitychange", save);
addEventListener("pagehide", () => {
  stop();
  save();
});
addEventListener("beforeunload", (event) => {
  if (!save() && (messages.length > 0 || input.value)) {
    event.preventDefault();
  }
});

startSettings(() => connect());
restore();
show();
scrollToEnd();
connect();
