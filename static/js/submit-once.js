// A form with data-once answers with something that is shown only once. A second click would throw that answer away.

const RETRY_AFTER_MS = 15_000; // the request may have been stopped, or lost
let sentAt = new WeakMap();

// On the window, so that a declined confirmation comes first.
addEventListener("submit", (event) => {
  if (event.defaultPrevented || !event.target.matches("[data-once]")) return;
  if (Date.now() - sentAt.get(event.target) < RETRY_AFTER_MS) event.preventDefault();
  else sentAt.set(event.target, Date.now());
});

addEventListener("pageshow", () => (sentAt = new WeakMap()));
