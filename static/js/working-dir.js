// Uploads a chosen folder or archive at once. The form then carries only its id, which survives any error.

const MOST_BYTES = 100 * 2 ** 20;
const LEFT_OUT = /(^|\/)(\.git|\.jobdeck|__pycache__)\//;
const box = document.getElementById("working-dir");
const encoder = new TextEncoder();

function tarHeader(name, size, type, mode) {
  const header = new Uint8Array(512);
  const put = (offset, text) => header.set(encoder.encode(text).slice(0, 100), offset);
  put(0, name);
  put(100, mode);
  put(124, size.toString(8).padStart(11, "0"));
  put(148, " ".repeat(8));
  put(156, type);
  put(257, "ustar  ");
  put(148, `${header.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return header;
}

async function tar(files) {
  const entry = (name, blob, type, mode) => [tarHeader(name, blob.size, type, mode), blob, new Uint8Array(-blob.size & 511)];
  const parts = [];
  for (const file of files) {
    // Browsers do not tell whether a file is executable, so a script is known by its first line.
    const mode = (await file.slice(0, 2).text()) === "#!" ? "0000755" : "0000644";
    // An "L" entry holds the next one's name, at any length.
    parts.push(...entry("././@LongLink", new Blob([`${file.webkitRelativePath}\0`]), "L", mode), ...entry("-", file, "0", mode));
  }
  return new Blob([...parts, new Uint8Array(1024)]);
}

function show(id, words, isError = false) {
  const field = box.querySelector("[name=upload]");
  field.value = id;
  box.querySelector("output").textContent = words;
  box.querySelector("output").classList.toggle("text-danger", isError);
  box.querySelector("button").hidden = !id;
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

async function upload(picker) {
  const form = picker.form;
  const files = [...picker.files].filter((file) => !LEFT_OUT.test(file.webkitRelativePath));
  if (!files.length) return;
  if (files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) return show("", "That is larger than the limit of 100 MiB.", true);
  const name = files[0].webkitRelativePath.split("/")[0] || files[0].name;
  const submit = form.querySelector(".summary .card-footer button");
  submit.disabled = true;
  show("", `Uploading ${name}…`);
  try {
    const response = await fetch(`/api/v1/uploads/?${new URLSearchParams({ name, unwrap: true })}`, {
      method: "POST",
      headers: { "Content-Type": "application/octet-stream", "X-CSRFToken": form.csrfmiddlewaretoken.value },
      body: picker.webkitdirectory ? await tar(files) : files[0],
    });
    const answer = await response.json();
    show(answer.id ?? "", answer.summary ?? answer.detail, !response.ok);
  } catch {
    show("", `${name} could not be uploaded. Try again.`, true);
  }
  picker.value = "";
  submit.disabled = false;
}

box?.addEventListener("change", (event) => upload(event.target));
box?.querySelector("button").addEventListener("click", () => show("", ""));
