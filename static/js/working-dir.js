// Uploads what the form's job needs of a chosen folder or archive, and again when that changes. The portal decides
// what is left out: it gets a folder's list of names, and asks for files. The form carries only the upload's id.

const MOST_BYTES = 100 * 2 ** 20;
const NEVER_SENT = /(^|\/)(\.jobdeck|__pycache__)\/|(^|\/)\.git\/(?!index$)/;
const box = document.getElementById("working-dir");
const field = box?.querySelector("[name=upload]");
const encoder = new TextEncoder();

let chosen = null; // { name, archive } or { name, files }, with the `needs` that it was last uploaded for
let work = Promise.resolve();
let timer;

class Refusal extends Error {}

function tarHeader(name, size, type) {
  const header = new Uint8Array(512);
  const put = (offset, text) => header.set(encoder.encode(text).slice(0, 100), offset);
  put(0, name);
  put(100, "0000644");
  put(124, size.toString(8).padStart(11, "0"));
  put(148, " ".repeat(8));
  put(156, type);
  put(257, "ustar  ");
  put(148, `${header.reduce((sum, byte) => sum + byte).toString(8).padStart(6, "0")}\0`);
  return header;
}

function tar(files, wanted) {
  const entry = (name, blob, type) => [tarHeader(name, blob.size, type), blob, new Uint8Array(-blob.size & 511)];
  const absent = new Blob([[...files.keys()].filter((name) => !wanted.has(name)).join("\0")]);
  const sent = [[".jobdeck/absent", absent], ...[...files].filter(([name]) => wanted.has(name))];
  if (sent.reduce((sum, [, file]) => sum + file.size, 0) > MOST_BYTES) {
    throw new Refusal("That is larger than the limit of 100 MiB. Name what to leave out in excludes or in .gitignore.");
  }
  // An "L" entry holds the next one's name, at any length.
  const parts = sent.flatMap(([name, file]) => [...entry("././@LongLink", new Blob([`${name}\0`]), "L"), ...entry("-", file, "0")]);
  return new Blob([...parts, new Uint8Array(1024)]);
}

async function post(address, body, headers = {}) {
  const token = field.form.csrfmiddlewaretoken.value;
  const response = await fetch(address, { method: "POST", body, headers: { "X-CSRFToken": token, ...headers } });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.detail);
  return answer;
}

async function send({ name, archive, files }, job) {
  const query = new URLSearchParams({ name: name.slice(-200), unwrap: Boolean(archive), replaces: field.value });
  const wanted = new Set();
  for (;;) {
    const body = new FormData();
    body.set("archive", archive ?? tar(files, wanted), "archive");
    body.set("text", job.text);
    body.set("values", JSON.stringify(job.values));
    const answer = await post(`/api/v1/uploads/?${query}`, body);
    const before = wanted.size;
    if (!answer.wanted) return answer;
    for (const each of answer.wanted) wanted.add(each);
    if (wanted.size === before) throw new Refusal(`${answer.wanted[0]} could not be sent.`);
  }
}

function say(words, { leftOut = "", isError = false } = {}) {
  box.querySelector("output").textContent = words;
  box.querySelector("output").classList.toggle("text-danger", isError);
  box.querySelector(".left-out").textContent = leftOut;
  box.querySelector("button").hidden = !words;
}

function show({ id, summary, left_out: leftOut }) {
  say(summary, { leftOut });
  if (id) sessionStorage.setItem(`jobdeck-upload-${id}`, JSON.stringify({ id, summary, left_out: leftOut }));
  history.replaceState({ ...history.state, upload: id }, ""); // Back restores no hidden field
  if (field.value === id) return;
  field.value = id;
  if (chosen || !id) field.form.build_upload?.setAttribute("value", ""); // a clone's, which this folder replaces
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

// Whether the form may be sent. What has been uploaded outlasts a form that comes back with errors; a choice does not.
async function upload() {
  const choice = chosen;
  if (!choice) return true;
  let job;
  try {
    job = await post("", new FormData(field.form), { "X-Describe-Job": "yes" });
    if (job.needs !== choice.needs) {
      say(`Uploading ${choice.name}…`);
      Object.assign(choice, { answer: await send(choice, job), needs: job.needs });
    }
  } catch (error) {
    if (job || !choice.answer) {
      const refusal = job ? error.message : `${choice.name} waits until this is mended. ${error.message}`;
      const words = error instanceof Refusal ? refusal : `${choice.name} could not be uploaded. Choose it again.`;
      if (choice === chosen) say(words, { isError: true });
      return false;
    }
  }
  if (choice === chosen) show(choice.answer);
  return true;
}

const uploadNext = () => (work = work.then(upload));

function choose(picker) {
  const files = [...picker.files];
  if (!files.length) return;
  const inside = (file) => file.webkitRelativePath.replace(/^[^/]*\//, "");
  const named = files.map((file) => [inside(file), file]).filter(([name]) => !NEVER_SENT.test(name));
  chosen = picker.webkitdirectory
    ? { name: files[0].webkitRelativePath.split("/")[0], files: new Map(named) }
    : { name: files[0].name, archive: files[0] };
  picker.value = "";
  say(`Uploading ${chosen.name}…`);
  uploadNext();
}

function restore(id) {
  const known = JSON.parse(sessionStorage.getItem(`jobdeck-upload-${id}`));
  if (known && !box.querySelector("output.text-danger")) show(known);
}

if (box) {
  const none = { id: "", summary: "" };
  let isReady = false;
  box.addEventListener("change", (event) => choose(event.target));
  box.querySelector("button").addEventListener("click", () => {
    chosen = null;
    show(none);
  });
  field.form.addEventListener("input", ({ target }) => {
    if (box.contains(target)) return;
    if (!chosen) return restore(field.value); // a draft may have been put back
    clearTimeout(timer);
    timer = setTimeout(uploadNext, 1000);
  });
  field.form.addEventListener("submit", async (event) => {
    if (!chosen || isReady) return;
    event.preventDefault();
    event.stopImmediatePropagation();
    clearTimeout(timer);
    isReady = await uploadNext();
    if (isReady) field.form.requestSubmit();
    else box.scrollIntoView({ block: "center" });
    isReady = false;
  });
  if (history.state?.upload === "") show(none);
  else restore(history.state?.upload ?? field.value);
}
