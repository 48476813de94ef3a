// Keeps a panel of metric charts up to date while it can be seen. Plotly is large, so it is loaded only once it is needed.

import { Idiomorph } from "../vendor/idiomorph/idiomorph.js";

const LEAST_PAUSE_MS = 2000;
const panel = document.querySelector("[data-metrics]");
const isLive = () => document.querySelector("[data-metrics-may-change], [data-is-behind]") !== null;
let shown = null;
let isFinal = false;
let dueAt = 0;
let charts;

function loadCharts() {
  charts ??= new Promise((onload, onerror) => {
    if (globalThis.Plotly) onload();
    else document.head.append(Object.assign(document.createElement("script"), { src: panel.dataset.plotly, onload, onerror }));
  }).then(() => import("./charts.js"));
  return charts;
}

async function load() {
  const wasLive = isLive();
  const response = await fetch(panel.dataset.metrics + location.search, { cache: "no-store" });
  if (!response.ok || response.redirected) return;
  const html = await response.text();
  if (html !== shown) {
    if (html.includes("data-figure")) await loadCharts();
    // A chart is Plotly's to change, which keeps the viewer's zoom.
    Idiomorph.morph(panel, html, { morphStyle: "innerHTML", callbacks: { beforeNodeMorphed: (node) => !node.dataset?.figure } });
    (await charts)?.draw(panel);
  }
  [shown, isFinal] = [html, !wasLive && !isLive()];
}

async function loadIfDue() {
  if (panel.hidden || document.hidden || performance.now() < dueAt || (isFinal && !isLive())) return;
  const began = performance.now();
  dueAt = Infinity;
  await load().catch(() => (charts = undefined));
  dueAt = performance.now() + Math.max(LEAST_PAUSE_MS, 2 * (performance.now() - began));
}

// page.js has opened the tab by the time that a click reaches the window.
addEventListener("click", loadIfDue);
document.querySelector(`[aria-controls=${panel.id}]`)?.addEventListener("pointerenter", loadCharts);
setInterval(loadIfDue, 500);
loadIfDue();
