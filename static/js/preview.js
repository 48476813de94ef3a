// Keeps "What will run" and the button true to the form: never an answer about values that it no longer holds.

const form = document.getElementById("new-job");
const panel = document.getElementById("preview");
const WORKERS = "input[name^=workers-]";
const askAgain = () => form.dispatchEvent(new Event("input", { bubbles: true }));

// The workers' inputs stay, since the form has them nowhere else.
function showUnknown(words, offersRetry) {
  const note = Object.assign(document.createElement("p"), { className: "mb-0", textContent: words });
  const retry = { type: "button", className: "btn btn-sm mt-2", textContent: "Try again", onclick: askAgain };
  for (const part of panel.querySelectorAll(`:scope > :not(.menu, ${WORKERS})`)) part.remove();
  panel.append(note, offersRetry ? Object.assign(document.createElement("button"), retry) : "");
  panel.ariaBusy = false;
  document.getElementById("submit-label").textContent = "Submit";
  document.getElementById("gist").textContent = "There is no preview.";
}

// A browser that goes back fills in what was typed, but not inputs that came with a preview.
function restoreWorkers() {
  for (const [name, value] of Object.entries(history.state?.workers ?? {})) {
    const input = form.elements[name] ?? panel.appendChild(Object.assign(document.createElement("input"), { type: "hidden", name }));
    input.value = value;
  }
}

if (form) {
  form.addEventListener("input", () => {
    htmx.trigger(panel, "htmx:abort"); // its answer would replace what was typed since
    panel.ariaBusy = true;
    const workers = Object.fromEntries([...form.querySelectorAll(WORKERS)].map((input) => [input.name, input.value]));
    history.replaceState({ ...history.state, workers }, "");
  });
  panel.addEventListener("htmx:afterSwap", () => (panel.ariaBusy = false));
  panel.addEventListener("signed-out", (event) => {
    event.preventDefault();
    showUnknown(event.detail);
  });
  for (const type of ["htmx:responseError", "htmx:sendError", "htmx:timeout"]) {
    panel.addEventListener(type, () => showUnknown("The portal gave no preview of this.", true));
  }
  addEventListener("pageshow", ({ persisted }) => {
    if (!persisted && performance.getEntriesByType("navigation")[0]?.type === "navigate") return;
    setTimeout(() => { // after the browser has filled the form in
      restoreWorkers();
      askAgain();
    });
  });
}
