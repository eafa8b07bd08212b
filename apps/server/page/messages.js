// Shows the conversation, and keeps its end in view unless the reader has scrolled away.
import { copyButton, element } from "./dom.js";
import { showMarkdown } from "./markdown.js";

const scroller = document.getElementById("scroller");
const list = document.getElementById("messages");
const views = new WeakMap(); // of each message: {node, update}

// Adds only what is new, so that a selection in the text survives.
function growText(node, text) {
  node.firstChild.appendData(text.slice(node.firstChild.length));
}

function userView(message) {
  const node = element("article", { className: "user", dir: "auto", ariaLabel: "You" }, message.content);
  return { node, update() {} };
}

function replyView(message, regenerate) {
  const summary = element("summary");
  const thoughts = element("div", { dir: "auto" }, document.createTextNode(""));
  const reasoning = element("details", { className: "reasoning" }, summary, thoughts);
  const answer = element("div", { className: "answer" });
  const remark = element("p", { className: "remark" });
  const figures = element("span", { className: "figures" });
  const again = element("button", { type: "button", className: "small regenerate", onclick: regenerate }, "Regenerate");
  const below = element("div", { className: "below" }, copyButton(() => message.content), again, figures);
  const node = element("article", { className: "reply", ariaLabel: "Reply" }, reasoning, answer, remark, below);

  const update = (isGrowing) => {
    node.setAttribute("aria-busy", isGrowing);
    reasoning.hidden = !message.reasoning;
    summary.textContent = isGrowing && !message.content ? "Thinking…" : "Reasoning";
    growText(thoughts, message.reasoning ?? "");
    showMarkdown(answer, message.content);
    remark.textContent = message.remark ?? "";
    figures.textContent = message.figures ?? "";
  };
  return { node, update };
}

export function scrollToEnd() {
  scroller.scrollTop = scroller.scrollHeight;
}

// Of the messages that were shown before, only the last may have changed.
export function showMessages(messages, isGrowing, regenerate) {
  const wasAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 40;
  messages.forEach((message, index) => {
    const isLast = index === messages.length - 1;
    const isNew = !views.has(message);
    if (isNew) {
      views.set(message, message.role === "user" ? userView(message) : replyView(message, regenerate));
    }
    const { node, update } = views.get(message);
    if (isNew || isLast) {
      update(isLast && isGrowing);
    }
    if (list.children[index] !== node) {
      list.insertBefore(node, list.children[index] ?? null);
    }
  });
  while (list.children.length > messages.length) {
    list.lastChild.remove();
  }

  document.getElementById("welcome").hidden = messages.length > 0;
  if (wasAtEnd) {
    scrollToEnd();
  }
}
