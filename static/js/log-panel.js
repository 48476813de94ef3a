// The controls around a job's log: pod, search, follow, download and links to lines.

import { findIn, renderLine } from "./log-line.js";
import { LogWindow } from "./log-window.js";

const byId = (id) => document.getElementById(id);
const [panel, element, podChoice, searchForm] = ["log-panel", "log", "log-pod", "log-search"].map(byId);
const searchBox = searchForm.querySelector("input");
const api = `/api/v1/jobs/${panel.dataset.job}/log/`;

let log;
let search = null; // { text, numbers, hasMore, position, total }
let searchTrouble = "";

function open(pod) {
  log?.close();
  const { attempt } = byId("log-pods").dataset;
  log = new LogWindow(element, panel.dataset.job, pod ? { attempt, pod } : { attempt }, show);
  byId("log-download").href = `${api}download/?${log.query()}`;
  search = null;
  listPods();
  show();
}

function listPods() {
  const options = [new Option("All pods", ""), ...[...byId("log-pods").options].map((each) => each.cloneNode(true))];
  if (options.map((each) => each.outerHTML).join("") !== podChoice.innerHTML) podChoice.replaceChildren(...options);
  podChoice.value = log.source.pod ?? "";
  element.classList.toggle("is-one-pod", Boolean(log.source.pod) || byId("log-pods").dataset.pods === "one");
}

function choosePod(pod) {
  const url = new URL(location.href);
  url.hash = "";
  if (pod) url.searchParams.set("pod", pod);
  else url.searchParams.delete("pod");
  history.replaceState(null, "", url);
  open(pod);
}

function summary() {
  const lines = `${log.total.toLocaleString()} line${log.total === 1 ? "" : "s"}`;
  if (log.trouble) return `${lines} · ${log.trouble}`;
  if (!log.isConnected) return `${lines} · reconnecting…`;
  if (log.isFollowing) return `${lines} · ${log.isComplete ? "complete" : "following"}`;
  const below = log.last < log.total ? `, ${(log.total - log.last).toLocaleString()} more below` : "";
  return `${lines} · ${log.isComplete ? "complete" : "paused"}${below}`;
}

function showUnfinished() {
  const bars = byId("log-unfinished");
  bars.replaceChildren(...log.unfinished.map((line) => renderLine({ ...line, number: "" }, "")));
  for (const link of bars.querySelectorAll("a")) link.removeAttribute("href");
  bars.className = element.className;
  bars.style.cssText = element.style.cssText;
  if (log.unfinished.length) element.dataset.empty = "";
}

function show() {
  panel.classList.toggle("is-following", log.isFollowing);
  byId("log-follow").hidden = log.isComplete && (log.isFollowing || log.last >= log.total);
  byId("log-state").textContent = summary();
  byId("log-state").classList.toggle("text-danger", Boolean(log.trouble));
  element.dataset.empty = log.isComplete && !log.total ? "Nothing was printed." : "Output appears here as it is printed.";
  if (log.trouble) element.dataset.empty = "The log cannot be read at the moment.";
  showUnfinished();

  const count = search?.numbers.length;
  const found = search?.hasMore ? "Many matches" : count ? `${search.position + 1} of ${count.toLocaleString()}` : "No match";
  byId("log-matches").textContent = searchTrouble || (search ? found : "");
  byId("log-matches").classList.toggle("text-danger", Boolean(searchTrouble));
  for (const button of searchForm.querySelectorAll("button")) button.hidden = !count;
  const ranges = search ? [...element.children].flatMap((row) => findIn(row, search.text.toLowerCase())) : [];
  CSS.highlights?.set("log-match", new Highlight(...ranges));
}

async function find(step) {
  searchTrouble = "";
  try {
    await goToMatch(step);
  } catch {
    searchTrouble = "The search failed. Try again.";
  }
  show();
}

async function goToMatch(step) {
  const [text, searched] = [searchBox.value, log];
  if (!text) return;
  const ask = async (range) => {
    const response = await fetch(`${api}search/?${log.query({ text, ...range })}`, { signal: AbortSignal.timeout(60000) });
    if (response.status === 503) searched.trouble = (await response.json()).detail;
    if (response.ok) searched.trouble = "";
    else throw new Error(response.statusText);
    return response.json();
  };
  const isOutdated = () => text !== searchBox.value || searched !== log;
  if (search?.text !== text || (search.total !== log.total && !search.hasMore)) {
    const [total, position] = [log.total, search?.text === text ? search.position : -1];
    const found = await ask();
    if (isOutdated()) return;
    search = { text, total, position, numbers: found.numbers, hasMore: found.has_more };
  }
  if (search.hasMore && !(search.position + step in search.numbers)) { // they come a thousand at a time
    const line = search.numbers[search.position];
    let { numbers } = await ask(step > 0 ? { after: line } : { before: line });
    if (!numbers.length) ({ numbers } = await ask(step > 0 ? {} : { before: log.total + 1 }));
    if (isOutdated() || !search) return;
    Object.assign(search, { numbers, position: step > 0 ? -1 : numbers.length });
  }
  const count = search.numbers.length;
  if (!count) return;
  search.position = (search.position + step + count) % count;
  log.goTo(search.numbers[search.position]);
}

function goToLinkedLine() {
  const linked = /^#L([1-9]\d{0,14})$/.exec(location.hash);
  if (linked) log.goTo(Number(linked[1]));
}

podChoice.addEventListener("change", () => choosePod(podChoice.value));
byId("log-follow").addEventListener("click", () => (log.isFollowing ? log.pause() : log.follow()));
byId("log-top").addEventListener("click", () => log.goTo(1, { mark: false }));
byId("log-bottom").addEventListener("click", () => log.follow());
byId("log-times").addEventListener("change", (event) => {
  element.classList.toggle("shows-times", event.target.checked);
  showUnfinished();
});
element.addEventListener("keydown", (event) => {
  const button = { Home: "log-top", End: "log-bottom" }[event.key]; // the browser knows only the lines that are drawn
  if (!button || event.shiftKey) return;
  event.preventDefault();
  byId(button).click();
});
addEventListener("hashchange", goToLinkedLine);

searchForm.addEventListener("submit", (event) => {
  event.preventDefault();
  find(1);
});
searchBox.addEventListener("input", () => {
  [search, searchTrouble] = [null, ""];
  show();
});

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-step], [data-show-pod], #log .number");
  if (!target || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (target.dataset.step) {
    find(Number(target.dataset.step));
  } else if (target.dataset.showPod) {
    document.querySelector("[aria-controls=log-panel]").click();
    choosePod(target.dataset.showPod);
  } else {
    history.replaceState(null, "", target.href);
    goToLinkedLine();
  }
});

document.addEventListener("refreshed", () => {
  if (byId("log-pods").dataset.attempt === log.source.attempt) listPods();
  else choosePod(""); // a retry has begun
});

// A hidden element forgets how far it was scrolled.
new ResizeObserver(() => log.isFollowing && log.last === log.total && log.follow()).observe(element);

const linkedPod = new URLSearchParams(location.search).get("pod");
open([...byId("log-pods").options].some((each) => each.value === linkedPod) ? linkedPod : "");
goToLinkedLine();
