// Shows a parameter only while its condition holds, keeps unfolded what the user unfolded in the preview, and follows
// its suggestion.

// A swept parameter has several values, so the condition may hold in some of the jobs.
function isSwept(name) {
  const lines = document.querySelector("[name=sweep]")?.value.split("\n") ?? [];
  return lines.some((line) => line.includes("=") && `p-${line.split("=")[0].trim()}` === name);
}

function holds([name, wanted]) {
  const [field] = document.getElementsByName(name);
  if (!field || field.closest("[data-when][hidden]")) return false;
  if (isSwept(name)) return true;
  return (field.type === "checkbox" ? String(field.checked) : field.value.trim()) === wanted;
}

function applyConditions() {
  for (const box of document.querySelectorAll("[data-when]")) {
    box.hidden = !Object.entries(JSON.parse(box.dataset.when)).every(holds);
  }
}

let unfolded = [];
document.addEventListener("htmx:beforeSwap", () => {
  const all = [...document.querySelectorAll("#preview details")];
  if (all.length) unfolded = all.filter((each) => each.open).map((each) => each.id);
});
document.addEventListener("htmx:afterSwap", () => {
  for (const id of unfolded) document.getElementById(id)?.setAttribute("open", "");
  applyConditions();
});
document.addEventListener("click", (event) => {
  for (const [name, value] of Object.entries(JSON.parse(event.target.dataset.fill ?? "{}"))) {
    const [field] = document.getElementsByName(name);
    field.value = value;
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
});
document.addEventListener("input", applyConditions);
applyConditions();
