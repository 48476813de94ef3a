// Small behaviours that any page can ask for with an attribute.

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

const clicks = { "[data-toggle-theme]": toggleTheme, "[data-copy]": copy, "[role=tab]": selectTab };

document.addEventListener("click", (event) => {
  for (const [selector, act] of Object.entries(clicks)) {
    const element = event.target.closest(selector);
    if (element) act(element);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.target.role !== "tab") return;
  const next = { ArrowLeft: event.target.previousElementSibling, ArrowRight: event.target.nextElementSibling }[event.key];
  next?.focus();
  next?.click();
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.querySelector(".is-invalid")?.focus();
