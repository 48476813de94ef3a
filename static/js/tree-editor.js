// Checks the tree as it is typed, and sends only the inputs that were changed.

const form = document.getElementById("tree-editor");
const inputs = [...form.querySelectorAll("[data-saved]")];
const isChanged = (input) => input.value !== input.dataset.saved;
let pending;
let timer;
let isSaving = false;

form.addEventListener("formdata", ({ formData }) => {
  const unchanged = new Set(inputs.filter((input) => !isChanged(input)).map((input) => input.name));
  for (const name of unchanged) formData.delete(name);
});

async function check() {
  pending?.abort();
  pending = new AbortController();
  const body = new FormData(form);
  body.set("check", "");
  const response = await fetch(location.href, { method: "POST", body, signal: pending.signal });
  if (!response.ok || response.redirected) return;
  document.getElementById("verdict").innerHTML = await response.text();
  const errors = JSON.parse(document.getElementById("wrong-inputs").textContent);
  for (const input of inputs) {
    input.classList.toggle("is-invalid", input.name in errors);
    input.title = errors[input.name] ?? "";
  }
}

form.addEventListener("input", ({ target }) => {
  target.classList.toggle("is-changed", isChanged(target));
  clearTimeout(timer);
  timer = setTimeout(() => check().catch(() => {}), 200); // saving checks again, so a lost answer does no harm
});
form.addEventListener("submit", () => (isSaving = true));
addEventListener("beforeunload", (event) => isSaving || !inputs.some(isChanged) || event.preventDefault());
