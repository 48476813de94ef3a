// Keeps what was typed into a form when submitting it leads to the sign-in page, and puts it back afterwards.

const KEY = "jobdeck-draft";
const form = document.querySelector("[data-keeps-draft]");
const draft = JSON.parse(sessionStorage.getItem(KEY));
const isTyped = (field) => field.name && field.type !== "file" && field.name !== "csrfmiddlewaretoken";

if (location.pathname === "/sign-in/") {
  if (draft) sessionStorage.setItem(KEY, JSON.stringify({ ...draft, isInterrupted: true }));
} else {
  sessionStorage.removeItem(KEY);
  if (form && draft?.isInterrupted && draft.path === location.pathname) {
    const values = new URLSearchParams(draft.values);
    const twins = (field) => [...document.getElementsByName(field.name)];
    for (const button of form.querySelectorAll("[data-add-row]")) {
      const first = document.getElementById(button.dataset.to).querySelector("input");
      for (let count = twins(first).length; count < values.getAll(first.name).length; count++) button.click();
    }
    for (const field of [...form.elements].filter(isTyped)) {
      if (field.type === "checkbox") field.checked = values.has(field.name, field.value);
      else if (values.has(field.name)) field.value = values.getAll(field.name)[twins(field).indexOf(field)] ?? "";
    }
    form.dispatchEvent(new Event("input", { bubbles: true }));
  }
}

form?.addEventListener("submit", () => {
  const values = [...new FormData(form)].filter(([, value]) => typeof value === "string");
  try {
    sessionStorage.setItem(KEY, JSON.stringify({ path: location.pathname, values }));
  } catch {
    // More than the browser keeps, so it came from a file, which can be chosen again.
  }
});

const SIGNED_OUT = "You are signed out. Go on: you will be asked to sign in, and nothing is lost.";
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (new URL(detail.xhr.responseURL).pathname !== "/sign-in/") return;
  // A part of the page may prefer to say this itself.
  detail.shouldSwap = detail.target.dispatchEvent(new CustomEvent("signed-out", { detail: SIGNED_OUT, cancelable: true }));
  detail.serverResponse = `<p class="p-2 mb-0">${SIGNED_OUT}</p>`;
});
