// Markdown's blocks, as models write them: headings, code, quotes, lists, tables, rules and paragraphs.
//
// A reader takes the lines and where to start. It returns null, or where its block ends and a function that builds it.
import { copyButton, element } from "./dom.js";
import { renderInline } from "./inline.js";

const DEEPEST = 16; // lists and quotes within each other; deeper ones stay text
const MOST_COLUMNS = 64;

const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,}) *(\S*)/;
const HEADING = /^ {0,3}(#{1,6}) +(.*)/;
const RULE = /^ {0,3}([-*_])(?: *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)])(?: {1,4}|$)/;

const isBlank = (line) => line.trim() === "";
const indentOf = (line) => line.search(/[^ ]|$/);
const unindent = (line, most) => line.slice(Math.min(most, indentOf(line)));
const expandTabs = (line) => line.replace(/^\t+/, (tabs) => "    ".repeat(tabs.length));

function collect(nodes) {
  const fragment = document.createDocumentFragment();
  nodes.forEach((node) => fragment.append(node));
  return fragment;
}

const renderLines = (lines, depth) => collect(readBlocks(lines, depth).map((block) => block.build()));

// A block that is not closed yet runs to the end, as it does while it streams.
function readCode(lines, start) {
  const found = FENCE.exec(lines[start]);
  if (!found) {
    return null;
  }
  const [, indent, fence, language] = found;
  const closes = (line) =>
    indentOf(line) < indent.length + 4 && line.trim().startsWith(fence) && /^(`+|~+)$/.test(line.trim());
  let end = start + 1;
  while (end < lines.length && !closes(lines[end])) {
    end++;
  }

  const build = () => {
    const code = lines.slice(start + 1, end).map((line) => unindent(line, indent.length)).join("\n");
    const bar = element("div", {}, element("span", {}, language), copyButton(() => code));
    return element("div", { className: "code" }, bar, element("pre", {}, element("code", {}, code)));
  };
  return { end: end + 1, build };
}

// The page's own title is its only h1.
function readHeading(lines, start) {
  const found = HEADING.exec(lines[start]);
  if (!found) {
    return null;
  }
  const text = found[2].trim().replace(/ #+$/, "");
  const build = () => element(`h${Math.min(found[1].length + 1, 6)}`, { dir: "auto" }, renderInline(text));
  return { end: start + 1, build };
}

function readRule(lines, start) {
  return RULE.test(lines[start]) ? { end: start + 1, build: () => element("hr") } : null;
}

function readQuote(lines, start, depth) {
  let end = start;
  while (depth < DEEPEST && end < lines.length && QUOTE.test(lines[end])) {
    end++;
  }
  const inner = lines.slice(start, end).map((line) => line.replace(QUOTE, ""));
  return end > start ? { end, build: () => element("blockquote", {}, renderLines(inner, depth + 1)) } : null;
}

// Models often indent a nested list by less than CommonMark asks, so two spaces are enough.
function readItem(lines, start) {
  const first = expandTabs(lines[start]);
  const [marker, indent] = ITEM.exec(first);
  const inner = [first.slice(marker.length)];
  let end = start + 1;
  for (; end < lines.length; end++) {
    const line = expandTabs(lines[end]);
    if (!isBlank(line) && indentOf(line) < indent.length + 2) {
      break;
    }
    inner.push(unindent(lines[end].replace(/^\t/, "    "), marker.length));
  }
  return { end, inner };
}

function readList(lines, start, depth) {
  const markerAt = (index) => (RULE.test(lines[index]) ? null : ITEM.exec(expandTabs(lines[index])));
  const first = depth < DEEPEST && markerAt(start);
  if (!first) {
    return null;
  }
  const isOrdered = first[2] !== undefined;
  const items = [];
  let end = start;
  for (let found; end < lines.length && (found = markerAt(end)) && (found[2] !== undefined) === isOrdered; ) {
    items.push(readItem(lines, end));
    end = items.at(-1).end;
  }

  const build = () => {
    const nodes = collect(items.map(({ inner }) => element("li", {}, renderLines(inner, depth + 1))));
    return isOrdered ? element("ol", { start: Number(first[2]) }, nodes) : element("ul", {}, nodes);
  };
  return { end, build };
}

function cellsOf(line) {
  const cells = line.trim().replace(/^\|/, "").replace(/(?<!\\)\|$/, "").split(/(?<!\\)\|/);
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}

// The class of each column, or null if no table starts here.
function columnsAt(lines, start) {
  if (!lines[start].includes("|") || !lines[start + 1]?.includes("|")) {
    return null;
  }
  const rules = cellsOf(lines[start + 1]);
  const isTable = rules.every((rule) => /^:?-+:?$/.test(rule)) && rules.length === cellsOf(lines[start]).length;
  if (!isTable || rules.length > MOST_COLUMNS) {
    return null;
  }
  return rules.map((rule) => (!rule.endsWith(":") ? "" : rule.startsWith(":") ? "center" : "right"));
}

function readTable(lines, start) {
  const columns = columnsAt(lines, start);
  if (!columns) {
    return null;
  }
  let end = start + 2;
  while (end < lines.length && lines[end].includes("|")) {
    end++;
  }

  const row = (line, tag) => {
    const cells = cellsOf(line).map((cell, i) => element(tag, { className: columns[i] ?? "" }, renderInline(cell)));
    return element("tr", {}, collect(cells));
  };
  const build = () => {
    const head = element("thead", {}, row(lines[start], "th"));
    const body = element("tbody", {}, collect(lines.slice(start + 2, end).map((line) => row(line, "td"))));
    return element("div", { className: "table" }, element("table", {}, head, body));
  };
  return { end, build };
}

function readParagraph(lines, start) {
  const interrupts = (index) =>
    [FENCE, HEADING, RULE, QUOTE, ITEM].some((pattern) => pattern.test(lines[index])) || columnsAt(lines, index);
  let end = start + 1;
  while (end < lines.length && !isBlank(lines[end]) && !interrupts(end)) {
    end++;
  }
  return { end, build: () => element("p", { dir: "auto" }, renderInline(lines.slice(start, end).join("\n").trim())) };
}

const READERS = [readCode, readHeading, readRule, readQuote, readList, readTable, readParagraph];

function readBlocks(lines, depth) {
  const blocks = [];
  for (let start = 0; start < lines.length; ) {
    if (isBlank(lines[start])) {
      start++;
      continue;
    }
    let block;
    READERS.some((read) => (block = read(lines, start, depth)));
    blocks.push({ source: lines.slice(start, block.end).join("\n"), build: block.build });
    start = block.end;
  }
  return blocks;
}

const sources = new WeakMap(); // of each block's node

// Makes `container` show `text`. Blocks that have not changed keep their nodes, and so the reader's selection.
export function showMarkdown(container, text) {
  let node = container.firstChild;
  for (const block of readBlocks(text.split(/\r?\n/), 0)) {
    const next = node?.nextSibling;
    if (!node || sources.get(node) !== block.source) {
      const built = block.build();
      sources.set(built, block.source);
      container.insertBefore(built, node ?? null);
      node?.remove();
    }
    node = next;
  }
  while (node) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}
