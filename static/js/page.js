// Small behaviours that any page can ask for with an attribute.

import { csrfToken } from "./csrf.js";

document.cookie = `jobdeck_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;

function toggleTheme() {
  const page = document.documentElement.dataset;
  page.bsTheme = page.bsTheme === "dark" ? "light" : "dark";
  localStorage.setItem("jobdeck-theme", page.bsTheme);
  document.dispatchEvent(new Event("theme-changed"));
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source); // browsers offer the clipboard only over HTTPS and on localhost
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(source.textContent);
  button.querySelector("span").textContent = "Copied";
}

function selectTab(chosen) {
  for (const tab of chosen.parentElement.children) {
    tab.ariaSelected = tab === chosen;
    document.getElementById(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
}

function addRow({ dataset }) {
  const list = document.getElementById(dataset.to);
  list.append(document.getElementById(dataset.addRow).content.cloneNode(true));
  list.lastElementChild.querySelector("input").focus();
}

const clicks = {
  "[data-toggle-theme]": toggleTheme,
  "[data-copy]": copy,
  "[role=tab]": selectTab,
  "[data-add-row]": addRow,
  "[data-asks-to-notify]": (box) => box.checked && globalThis.Notification?.requestPermission(),
  "[data-remove-row]": (button) => button.parentElement.remove(),
};

document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(clicks)) {
    const element = event.target.closest(selector);
    if (element) act(element);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.role !== "tab") return;
  const shown = [...event.target.parentElement.children].filter((tab) => tab.offsetParent);
  const next = shown[shown.indexOf(event.target) + { ArrowLeft: -1, ArrowRight: 1 }[event.key]];
  next?.focus();
  next?.click();
});

// Signing in again, in any tab, changes the token that forms must carry.
function freshenCsrfTokens() {
  const token = csrfToken();
  for (const field of token ? document.getElementsByName("csrfmiddlewaretoken") : []) field.value = token;
}
addEventListener("focus", freshenCsrfTokens);
document.addEventListener("input", freshenCsrfTokens);

// A reload must not repeat the request that made a secret, and a click after going back is a new click.
if (document.getElementById("secret")) history.replaceState(null, "", location.href);
addEventListener("pageshow", () => document.querySelector("#run-again [name=form_key]")?.setAttribute("value", Math.random()));

document.addEventListener("submit", (event) => {
  freshenCsrfTokens();
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.querySelector(".is-invalid")?.focus();

// A graph that is wider than the page opens at the step that has failed, or else at one that runs.
const step = document.querySelector(".graph-step.state-failed") ?? document.querySelector(".graph-step.state-running");
step?.closest(".graph").scrollBy(step.getBoundingClientRect().left - (innerWidth - step.offsetWidth) / 2, 0);

// A chosen text file lands in its text box.
document.addEventListener("change", async ({ target: picker }) => {
  const [box, file] = [document.getElementById(picker.dataset.fills), picker.files?.[0]];
  if (!box || !file) return;
  const label = box.labels[0];
  label.querySelector("[role=alert]")?.remove();
  const maxMib = Number(picker.dataset.maxMib ?? 1);
  try {
    if (file.size > maxMib * 2 ** 20) throw new RangeError();
    box.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    box.dispatchEvent(new Event("input", { bubbles: true }));
  } catch (error) {
    const why = error instanceof RangeError ? `is larger than the limit of ${maxMib} MiB` : "is not UTF-8 text";
    const note = { className: "text-danger ms-2", role: "alert", textContent: `${file.name} ${why}, and was not taken.` };
    label.append(Object.assign(document.createElement("span"), note));
  }
  picker.value = "";
});
