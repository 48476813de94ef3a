// Checks the tree as it is typed, and sends only the inputs that were changed.

const form = document.getElementById("tree-editor");
const inputs = [...form.querySelectorAll("[data-saved]")];
const isChanged = (input) => input.value !== input.dataset.saved;
// Showing more columns or replaying leaves the page, which must not lose what was typed.
const draftKey = `jobdeck-limits-${form.dataset.cluster}`;
// What each changed input held when it was first changed, so that saving cannot undo a later change unseen.
const opened = JSON.parse(form.opened.value);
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

function keepDraft(isReplayed) {
  const typed = Object.fromEntries(inputs.filter(isChanged).map((input) => [input.name, input.value]));
  sessionStorage.setItem(draftKey, JSON.stringify({ typed, opened, isReplayed }));
}

function noteChanges(isReplayed = false) {
  for (const input of inputs) {
    input.classList.toggle("is-changed", isChanged(input));
    if (isChanged(input)) opened[input.name] ??= input.dataset.saved;
    else delete opened[input.name];
  }
  form.opened.value = JSON.stringify(opened);
  keepDraft(isReplayed);
  clearTimeout(timer);
  timer = setTimeout(() => check().catch(() => {}), 200); // saving checks again, so a lost answer does no harm
}

form.addEventListener("input", () => noteChanges());
form.addEventListener("submit", ({ submitter }) => {
  if (submitter?.hasAttribute("formaction")) keepDraft(true);
  else sessionStorage.removeItem(draftKey);
});
addEventListener("pageshow", (event) => event.persisted && location.reload());
document.getElementById("discard").addEventListener("click", () => {
  for (const input of inputs) input.value = input.dataset.saved;
  noteChanges();
});

function restoreDraft(draft) {
  for (const input of inputs.filter((each) => !each.disabled && each.name in draft.typed)) {
    const isApplied = draft.isReplayed && draft.opened[input.name] !== input.dataset.saved;
    if (!isApplied) [input.value, opened[input.name]] = [draft.typed[input.name], draft.opened[input.name]];
  }
}

// A draft that the page came with is the newer one.
const draft = inputs.some(isChanged) ? null : JSON.parse(sessionStorage.getItem(draftKey));
if (draft?.typed) restoreDraft(draft);
if (inputs.some(isChanged)) noteChanges(draft?.isReplayed ?? "isReplayed" in form.dataset);
else sessionStorage.removeItem(draftKey);
