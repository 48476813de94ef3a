// A text box with line numbers. Any data-line link on the page marks its line and leads to it.

const editor = document.querySelector(".numbered textarea");
const gutter = editor.previousElementSibling;

function number() {
  const count = editor.value.split("\n").length;
  for (let shown = gutter.childElementCount; shown > count; shown--) gutter.lastChild.remove();
  for (let next = gutter.childElementCount + 1; next <= count; next++) {
    gutter.append(Object.assign(document.createElement("div"), { textContent: next }));
  }
}

function markWrongLines() {
  for (const line of gutter.querySelectorAll(".is-wrong")) line.classList.remove("is-wrong");
  for (const link of document.querySelectorAll("[data-line]:not([data-warning])")) {
    gutter.children[link.dataset.line - 1]?.classList.add("is-wrong");
  }
}

document.addEventListener("click", (event) => {
  if (!event.target.dataset.line) return;
  event.preventDefault();
  const lines = editor.value.split("\n").slice(0, event.target.dataset.line);
  const end = lines.join("\n").length;
  editor.focus();
  editor.setSelectionRange(end - lines.at(-1).length, end);
  editor.scrollTop = (lines.length - 4) * gutter.firstChild.offsetHeight;
});

// A new line starts as far in as the one before it.
editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  const line = editor.value.slice(0, editor.selectionStart).split("\n").at(-1);
  if (document.execCommand("insertText", false, `\n${/^ */.exec(line)[0]}`)) event.preventDefault();
});

number();
markWrongLines();
editor.addEventListener("input", number);
// After Back the browser puts the typed text in again, and tells nobody.
addEventListener("pageshow", () => setTimeout(() => {
  if (editor.value !== editor.defaultValue) editor.dispatchEvent(new Event("input", { bubbles: true }));
}));
// A refusal was about the text as it was sent. Where a preview follows, that now says what is still wrong.
document.addEventListener("htmx:beforeSwap", () => {
  if (editor.value !== editor.defaultValue) document.getElementById("refusal")?.remove();
});
editor.addEventListener("scroll", () => (gutter.scrollTop = editor.scrollTop));
document.addEventListener("htmx:afterSwap", markWrongLines);
