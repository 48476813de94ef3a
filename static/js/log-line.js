// One log line as elements. Log text only ever becomes text nodes.

import Anser from "../vendor/anser/anser.js";

// Anser's basic colours are too dark to read on the log's background.
const BRIGHTER = {
  "0, 0, 0": "125, 138, 160",
  "187, 0, 0": "255, 123, 114",
  "0, 187, 0": "86, 211, 100",
  "187, 187, 0": "227, 179, 65",
  "0, 0, 187": "121, 172, 255",
  "187, 0, 187": "210, 168, 255",
  "0, 187, 187": "86, 212, 221",
  "85, 85, 85": "147, 160, 180",
  "85, 85, 255": "150, 190, 255",
};
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const podHues = new Map();

function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

function coloured(text) {
  if (!text.includes("\x1b")) return [text];
  return Anser.ansiToJson(text, { remove_empty: true }).map((part) => {
    const span = element("span", part.decorations.map((name) => `ansi-${name}`).join(" "), part.content);
    if (part.fg) span.style.color = `rgb(${(!part.bg && BRIGHTER[part.fg]) || part.fg})`;
    if (part.bg) span.style.background = `rgb(${part.bg})`;
    return span;
  });
}

// The browser searches its fonts for each odd character, and a megabyte of them would freeze the tab for a minute.
const MOST_BINARY = 2000;

function drawable(text) {
  if (text.length <= MOST_BINARY || text.split("\ufffd", 101).length <= 100) return text;
  const rest = (text.length - MOST_BINARY).toLocaleString();
  return `${text.slice(0, MOST_BINARY)} [binary output; the download has its other ${rest} characters]`;
}

export function renderLine(line, link) {
  const number = element("a", "number", line.number);
  Object.assign(number, { href: link, tabIndex: -1, title: "Link to this line" });
  const pod = element("span", "pod", line.pod);
  if (!podHues.has(line.pod)) podHues.set(line.pod, 205 + 77 * podHues.size);
  pod.style.setProperty("--hue", podHues.get(line.pod));
  const text = element("span", "text");
  text.append(...coloured(drawable(line.text)));
  const row = element("div", line.is_note ? "line is-note" : "line");
  row.append(number, element("time", "", clock.format(new Date(line.time))), pod, text);
  return row;
}

/** Ranges of `wanted` in a row's text, also where it spans a change of colour. */
export function findIn(row, wanted) {
  const text = row.querySelector(".text");
  const content = text.textContent.toLowerCase();
  const ranges = [];
  for (let at = content.indexOf(wanted); at >= 0 && ranges.length < 50; at = content.indexOf(wanted, at + wanted.length)) {
    const range = new Range();
    range.setStart(...position(text, at));
    range.setEnd(...position(text, at + wanted.length));
    ranges.push(range);
  }
  return ranges;
}

function position(root, offset) {
  const nodes = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (nodes.nextNode() && offset > nodes.currentNode.length) offset -= nodes.currentNode.length;
  return [nodes.currentNode, Math.min(offset, nodes.currentNode.length)];
}
