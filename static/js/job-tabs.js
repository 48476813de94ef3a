// Tabs that are too large to come with the page. Each is loaded when it is opened, and again when the job moves on.

const loaded = new Map(); // by panel, the marker that it was loaded for

function load(isClicked) {
  for (const marker of document.querySelectorAll("[data-loads]")) {
    const panel = document.getElementById(marker.dataset.loads);
    if (panel.hidden || (!isClicked && loaded.get(panel) === marker.outerHTML)) continue;
    loaded.set(panel, marker.outerHTML);
    htmx.ajax("GET", marker.dataset.url, { source: panel, target: panel }).catch(() => {});
  }
}

function showFailure({ target }) {
  if (loaded.delete(target)) target.innerHTML = '<p class="p-2 mb-0 text-secondary">This could not be loaded. Trying again…</p>';
}

// page.js has opened the tab by the time that a click reaches the window.
addEventListener("click", (event) => event.target.closest("[role=tab]") && load(true));
document.addEventListener("refreshed", () => load(false));
for (const type of ["htmx:responseError", "htmx:sendError"]) document.addEventListener(type, showFailure);
