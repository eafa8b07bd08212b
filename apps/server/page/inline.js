// Markdown within a paragraph: code, emphasis and links. HTML stays text, and an image becomes a link to it.
//
// One pass keeps a stack of the marks that are still open. A mark that nothing closes turns back into text.
import { element } from "./dom.js";

const MOST_OPEN_MARKS = 32;
const SPECIAL = /\\[!-\/:-@\[-`{-~\n]|`+|\*+|_+|~+|!?\[|\]|\n|<(?:https?|mailto):[^\s<>]+>|\bhttps?:\/\/[^\s<>`\[\]]+/g;
const DESTINATION = /\( ?(?:<([^<>\n]{0,2000})>|((?:[^\s()]|\([^\s()]{0,200}\)){0,2000}))(?: +"([^"\n]{0,500})")? ?\)/y;

const isSpace = (character) => /\s/.test(character);
const isPunctuation = (character) => /[\p{P}\p{S}]/u.test(character);

// Null unless `address` is a whole web or mail address.
function link(address, title) {
  let url;
  try {
    url = new URL(address);
  } catch {
    return null;
  }
  if (!["http:", "https:", "mailto:"].includes(url.protocol)) {
    return null;
  }
  return element("a", { href: url.href, title: title ?? url.href, target: "_blank", rel: "noopener noreferrer" });
}

// A sentence's punctuation is no part of the address that it follows.
function trimAddress(address) {
  const isEnd = (character) => ".,;:!?'\"*_~".includes(character) || (character === ")" && !address.includes("("));
  let end = address.length;
  while (isEnd(address[end - 1])) {
    end--;
  }
  return address.slice(0, end);
}

class Parser {
  constructor(text) {
    this.text = text;
    this.at = 0;
    this.open = [{ mark: "", nodes: document.createDocumentFragment() }];
    this.unclosedTicks = new Set(); // runs of backticks that the rest of the text lacks
  }

  add(...nodes) {
    this.open.at(-1).nodes.append(...nodes);
  }

  push(mark, canClose = false) {
    if (this.open.length > MOST_OPEN_MARKS) {
      this.add(mark);
    } else {
      this.open.push({ mark, canClose, nodes: document.createDocumentFragment() });
    }
  }

  // Gives up on the marks above `depth`.
  flatten(depth) {
    while (this.open.length - 1 > depth) {
      const { mark, nodes } = this.open.pop();
      this.add(mark, nodes);
    }
  }

  code(ticks) {
    const runs = /`+/g;
    runs.lastIndex = this.at;
    for (let run; !this.unclosedTicks.has(ticks) && (run = runs.exec(this.text)); ) {
      if (run[0] === ticks) {
        const code = this.text.slice(this.at, run.index).replaceAll("\n", " ");
        this.add(element("code", {}, code.replace(/^ (.+) $/, "$1")));
        this.at = runs.lastIndex;
        return;
      }
    }
    this.unclosedTicks.add(ticks);
    this.add(ticks);
  }

  // Returns what is left of `run` once it has closed all that it can.
  closeEmphasis(run, canOpen) {
    // CommonMark's rule of three, by which the inner marks of *a**b**c* do not close the outer one.
    const matches = ({ mark, canClose }) =>
      mark[0] === run[0] && !((canOpen || canClose) && mark.length + run.length === 3);

    for (let depth; run && (depth = this.open.findLastIndex(matches)) > 0; ) {
      this.flatten(depth);
      const { mark, nodes } = this.open.pop();
      const used = Math.min(mark.length, run.length, 2);
      if (mark.length > used) {
        this.push(mark.slice(used));
      }
      this.add(element(run[0] === "~" ? "del" : used === 2 ? "strong" : "em", {}, nodes));
      run = run.slice(used);
    }
    return run;
  }

  emphasis(run) {
    if (run.length > 3 || (run[0] === "~" && run.length !== 2)) {
      this.add(run);
      return;
    }
    const before = this.text[this.at - run.length - 1] ?? " ";
    const after = this.text[this.at] ?? " ";

    // Chinese and Japanese put no space around a mark, so their letters count as a boundary.
    const isBoundary = (character) => isSpace(character) || isPunctuation(character) || character >= "\u2e80";
    const leansOn = (inner, outer) =>
      !isSpace(inner) && (isBoundary(outer) || (run[0] !== "_" && !isPunctuation(inner)));
    const canOpen = leansOn(after, before);
    const canClose = leansOn(before, after);

    const rest = canClose ? this.closeEmphasis(run, canOpen) : run;
    if (rest && canOpen) {
      this.push(rest, canClose);
    } else {
      this.add(rest);
    }
  }

  closeBracket() {
    const depth = this.open.findLastIndex(({ mark }) => mark.endsWith("["));
    if (depth < 0) {
      this.add("]");
      return;
    }
    DESTINATION.lastIndex = this.at;
    const found = DESTINATION.exec(this.text);
    const anchor = found && link(found[1] ?? found[2], found[3]);
    if (!anchor) {
      this.flatten(depth - 1);
      this.add("]");
      return;
    }

    this.flatten(depth);
    const { mark, nodes } = this.open.pop();
    nodes.querySelectorAll("a").forEach((inner) => inner.replaceWith(inner.textContent));
    anchor.append(mark === "![" ? "Image: " : "", nodes.textContent ? nodes : anchor.href);
    this.add(anchor);
    this.at += found[0].length;
  }

  address(token) {
    const isBracketed = token[0] === "<";
    const address = isBracketed ? token.slice(1, -1) : trimAddress(token);
    const anchor = link(address);
    anchor?.append(address);
    this.add(anchor ?? address);
    this.at -= isBracketed ? 0 : token.length - address.length;
  }

  take(token) {
    if (token.endsWith("\n")) {
      this.add(element("br"));
    } else if (token[0] === "\\") {
      this.add(token[1]);
    } else if (token[0] === "`") {
      this.code(token);
    } else if ("*_~".includes(token[0])) {
      this.emphasis(token);
    } else if (token === "[" || token === "![") {
      this.push(token);
    } else if (token === "]") {
      this.closeBracket();
    } else {
      this.address(token);
    }
  }
}

export function renderInline(text) {
  const parser = new Parser(text);
  for (;;) {
    SPECIAL.lastIndex = parser.at;
    const found = SPECIAL.exec(text);
    parser.add(text.slice(parser.at, found?.index));
    if (!found) {
      break;
    }
    parser.at = SPECIAL.lastIndex;
    parser.take(found[0]);
  }
  parser.flatten(0);
  return parser.open[0].nodes;
}
