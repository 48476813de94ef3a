// Checks the tree as it is typed, and sends only the inputs that were changed.

const form = document.getElementById("tree-editor");
const inputs = [...form.querySelectorAll("[data-saved]")];
const isChanged = (input) => input.value !== input.dataset.saved;
// Showing more columns loads the page again, which must not lose what was typed.
const draftKey = `jobdeck-limits-${form.dataset.cluster}`;
let pending;
let timer;

form.addEventListener("formdata", ({ formData }) => {
  for (const input of inputs) if (!isChanged(input)) formData.delete(input.name);
});

async function check() {
  pending?.abort();
  pending = new AbortController();
  const body = new FormData(form);
  body.set("check", "");
  const response = await fetch(form.action, { method: "POST", body, signal: pending.signal });
  if (!response.ok || response.redirected) return;
  document.getElementById("verdict").innerHTML = await response.text();
  const errors = JSON.parse(document.getElementById("wrong-inputs").textContent);
  for (const input of inputs) {
    input.classList.toggle("is-invalid", input.name in errors);
    input.title = errors[input.name] ?? "";
  }
}

function noteChanges() {
  for (const input of inputs) input.classList.toggle("is-changed", isChanged(input));
  const changed = inputs.filter(isChanged).map((input) => [input.name, input.value]);
  sessionStorage.setItem(draftKey, JSON.stringify(Object.fromEntries(changed)));
  clearTimeout(timer);
  timer = setTimeout(() => check().catch(() => {}), 200); // saving checks again, so a lost answer does no harm
}

form.addEventListener("input", noteChanges);
form.addEventListener("submit", () => sessionStorage.removeItem(draftKey));
document.getElementById("discard").addEventListener("click", () => {
  for (const input of inputs) input.value = input.dataset.saved;
  noteChanges();
});

const draft = JSON.parse(sessionStorage.getItem(draftKey)) ?? {};
for (const input of inputs) if (!input.disabled) input.value = draft[input.name] ?? input.value;
if (inputs.some(isChanged)) noteChanges();
