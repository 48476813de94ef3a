// On each broadcast, fetch this page again and morph its data-live parts, which keeps scroll, selection and focus.

import { Idiomorph } from "../vendor/idiomorph/idiomorph.js";
import { restartClocks } from "./clocks.js";
import { keepConnected } from "./socket.js";

const SIGN_IN_AGAIN = "Reload the page to sign in again.";
const isShutOut = (response) => response.redirected || response.status === 404;
const differ = (old, fresh) => !old.isEqualNode(fresh);
const indicator = document.getElementById("live");
let freshAt = new Date();
let isFetching = false;
let isWanted = false;
let badges = {}; // by element id; newer than any page that is on its way

function showStale(advice = "Reconnecting…") {
  indicator.classList.add("is-stale");
  indicator.textContent = `Not live since ${freshAt.toLocaleTimeString()}. ${advice}`;
}

function showLive() {
  freshAt = new Date();
  indicator.classList.remove("is-stale");
  if (indicator.textContent !== "Live") indicator.textContent = "Live";
}

function showBadges(page) {
  for (const [id, [state, words]] of Object.entries(badges)) {
    const badge = page.getElementById(id);
    if (badge && badge.textContent !== words) Object.assign(badge, { className: `state state-${state}`, textContent: words });
  }
}

async function fetchAndMorph() {
  badges = {};
  // With this header it waits its turn among all who have the page open.
  const headers = { "Jobdeck-Live": "1" };
  const response = await fetch(location.href, { headers, cache: "no-store", signal: AbortSignal.timeout(60000) });
  if (isShutOut(response)) return showStale(SIGN_IN_AGAIN);
  if (!response.ok) return showStale();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  showBadges(page);
  document.title = page.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && differ(part, fresh)) Idiomorph.morph(part, fresh, { callbacks: { beforeNodeMorphed: differ } });
  }
  showLive();
  restartClocks();
  document.dispatchEvent(new Event("refreshed"));
}

async function refresh() {
  isWanted = true;
  if (isFetching || document.hidden) return;
  isFetching = true;
  while (isWanted) {
    isWanted = false;
    await fetchAndMorph().catch(() => showStale());
  }
  isFetching = false;
}

function hear(message) {
  if (!message && !indicator.classList.contains("is-stale")) return;
  Object.assign(badges, message?.badges);
  showBadges(document);
  refresh();
}

// Filters live in the address, so that a reload or a shared link shows the same list.
function applyFilter(event) {
  event.preventDefault();
  const url = new URL(location.href);
  const values = new FormData(event.currentTarget);
  url.searchParams.delete("page");
  for (const { name } of event.currentTarget.elements) {
    if (values.get(name)) url.searchParams.set(name, values.get(name));
    else url.searchParams.delete(name);
  }
  history.replaceState(null, "", url);
  refresh();
}

// A refused socket looks like a broken one, so the page is asked which it is.
async function explainLoss() {
  if (!indicator.classList.contains("is-stale")) showStale();
  const response = await fetch(location.href, { method: "HEAD", cache: "no-store" }).catch(() => null);
  if (response && isShutOut(response)) showStale(SIGN_IN_AGAIN);
}

keepConnected(() => indicator.dataset.socket, hear, explainLoss);
document.addEventListener("visibilitychange", refresh);
for (const type of ["input", "submit"]) document.querySelector("[data-live-filter]")?.addEventListener(type, applyFilter);
