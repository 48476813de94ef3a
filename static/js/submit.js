// The new-job forms: uploads land in their text box, and a job file gets line numbers.

const MAX_BYTES = 2 ** 20;

for (const picker of document.querySelectorAll("[data-fills]")) {
  picker.addEventListener("change", async () => {
    const box = document.getElementById(picker.dataset.fills);
    const [file] = picker.files;
    picker.parentElement.nextElementSibling.querySelector(".text-danger")?.remove();
    try {
      if (file.size > MAX_BYTES) throw new RangeError();
      box.value = new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
      box.dispatchEvent(new Event("input", { bubbles: true }));
    } catch (error) {
      const why = error instanceof RangeError ? "is larger than the limit of 1 MiB" : "is not UTF-8 text";
      const note = Object.assign(document.createElement("span"), { className: "text-danger ms-2", role: "alert" });
      note.textContent = `${file.name} ${why}.`;
      picker.parentElement.nextElementSibling.append(note);
    }
    picker.value = "";
  });
}

// The preview is replaced as the user types; what they unfolded in it stays unfolded.
const preview = document.getElementById("preview");
let isUnfolded = false;
preview?.addEventListener("toggle", (event) => (isUnfolded = event.target.open), true);
preview?.addEventListener("htmx:afterSwap", () => preview.querySelector("details")?.toggleAttribute("open", isUnfolded));

const editor = document.querySelector(".numbered textarea");
if (editor) {
  const gutter = editor.previousElementSibling;
  const links = [...document.querySelectorAll("[data-line]")];

  function number() {
    const count = editor.value.split("\n").length;
    while (gutter.children.length > count) gutter.lastChild.remove();
    while (gutter.children.length < count) {
      gutter.append(Object.assign(document.createElement("div"), { textContent: gutter.children.length + 1 }));
    }
  }

  function selectLine(event) {
    event.preventDefault();
    const lines = editor.value.split("\n").slice(0, event.target.dataset.line);
    const end = lines.join("\n").length;
    editor.focus();
    editor.setSelectionRange(end - lines.at(-1).length, end);
    editor.scrollTop = (lines.length - 4) * gutter.firstChild.offsetHeight;
  }

  number();
  editor.addEventListener("input", number);
  editor.addEventListener("scroll", () => (gutter.scrollTop = editor.scrollTop));
  for (const link of links) {
    gutter.children[link.dataset.line - 1]?.classList.add("is-wrong");
    link.addEventListener("click", selectLine);
  }
}
