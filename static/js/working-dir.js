// Uploads what the form's job needs of a chosen folder or archive, and again when that changes. The portal decides
// what is left out: it gets a folder's list of names, and asks for files. Each is first offered by its hash, in case the
// portal has it from an earlier upload. The form carries only the upload's id.

const MOST_BYTES = 2 ** 30;
const PIECE_BYTES = 4 * 2 ** 20; // as in jobs/uploads/content.py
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

async function hash(file) {
  const sha256 = (data) => crypto.subtle.digest("SHA-256", data);
  const digests = [];
  for (let start = 0; start < file.size; start += PIECE_BYTES) {
    digests.push(await sha256(await file.slice(start, start + PIECE_BYTES).arrayBuffer()));
  }
  const digest = new Uint8Array(await sha256(await new Blob(digests).arrayBuffer()));
  return [...digest].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

function tar(files, wanted, hashes) {
  const entry = (name, blob, type) => [tarHeader(name, blob.size, type), blob, new Uint8Array(-blob.size & 511)];
  const absent = [...files.keys()].filter((name) => !wanted.has(name)).join("\0");
  const listed = [...hashes].map(([name, digest]) => `${digest} 644 ${name}\0`);
  const sent = [
    [".jobdeck/absent", new Blob([absent])],
    [".jobdeck/hashes", new Blob(listed)],
    ...[...files].filter(([name]) => wanted.has(name) && !hashes.has(name)),
  ];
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
  const hashes = new Map(); // of the wanted files that the portal may have
  for (;;) {
    const body = new FormData();
    body.set("archive", archive ?? tar(files, wanted, hashes), "archive");
    body.set("text", job.text);
    body.set("values", JSON.stringify(job.values));
    const answer = await post(`/api/v1/uploads/?${query}`, body);
    if (!answer.wanted) return answer;
    const fresh = answer.wanted.filter((each) => files?.has(each) && !wanted.has(each));
    const unknown = answer.wanted.filter((each) => hashes.delete(each));
    if (!fresh.length && !unknown.length) throw new Refusal(`${answer.wanted[0]} could not be sent.`);
    for (const each of fresh) wanted.add(each);
    if ([...wanted].reduce((sum, each) => sum + files.get(each).size, 0) > MOST_BYTES) {
      throw new Refusal("That is larger than the limit of 1 GiB. Name what to leave out in excludes or in .gitignore.");
    }
    // A browser has crypto.subtle only over HTTPS and on localhost.
    for (const each of crypto.subtle ? fresh : []) hashes.set(each, await hash(files.get(each)));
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
  if (chosen || !id) {
    // What the page came with, which this choice replaces.
    field.form.build_upload?.setAttribute("value", "");
    box.querySelector(".saved-files")?.remove();
  }
  if (field.value === id) return;
  field.value = id;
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
    if (isReady) field.form.requestSubmit(event.submitter);
    else box.scrollIntoView({ block: "center" });
    isReady = false;
  });
  if (history.state?.upload === "") show(none);
  else restore(history.state?.upload ?? field.value);
}
