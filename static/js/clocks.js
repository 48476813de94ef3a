// Keeps lengths of time that are marked data-seconds going between two fetches of the page.

const UNITS = [["d", 86400, Infinity], ["h", 3600, 24], ["min", 60, 60], ["s", 1, 60]];
let readAt = performance.now();

// As say_duration does on the server: the two largest units.
function say(seconds) {
  const amounts = UNITS.map(([unit, size, wrap]) => [Math.floor(seconds / size) % wrap, unit]);
  const first = amounts.findIndex(([amount]) => amount);
  return amounts.slice(first, first + 2).filter(([amount]) => amount).flat().join(" ") || "0 s";
}

export function restartClocks() {
  readAt = performance.now();
}

setInterval(() => {
  if (document.hidden || document.querySelector("#live.is-stale")) return;
  for (const clock of document.querySelectorAll("[data-seconds]")) {
    const words = say(Number(clock.dataset.seconds) + (performance.now() - readAt) / 1000);
    if (clock.textContent !== words) clock.textContent = words;
  }
}, 250);
