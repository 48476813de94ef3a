// The terminals of a job's or a workspace's page: one for each pod that was chosen, kept while the page is open.

const [STDIN, STATUS, RESIZE, ACKNOWLEDGE] = [0, 3, 4, 5]; // see jobs/access/flow_control.py
const [WINDOW_BYTES, PIECE_BYTES, LEAST_COST] = [2 ** 20, 2 ** 16, 64];
const THEME = { background: "#0f1623", foreground: "#dce3ec", selectionBackground: "#4263eb88" };

const [panel, picker, button, state, screens] = ["panel", "pod", "connect", "state", "screens"].map((part) =>
  document.getElementById(`terminal-${part}`),
);
const running = () => document.getElementById("terminal-pods");
const sessions = new Map(); // by the pod's name
const encoder = new TextEncoder();

class Session {
  words = "";
  socket = null;

  constructor({ Terminal, FitAddon }, pod) {
    this.pod = pod;
    this.element = screens.appendChild(document.createElement("div"));
    const fontFamily = getComputedStyle(screens).fontFamily;
    this.terminal = new Terminal({ fontFamily, fontSize: 13, theme: THEME, scrollback: 10000, cursorBlink: true });
    const fit = new FitAddon();
    this.terminal.loadAddon(fit);
    this.terminal.open(this.element);
    fit.fit();
    new ResizeObserver(() => this.element.offsetParent && fit.fit()).observe(this.element);
    this.terminal.onData((text) => this.send(STDIN, encoder.encode(text)));
    this.terminal.onBinary((text) => this.send(STDIN, Uint8Array.from(text, (letter) => letter.charCodeAt(0))));
    this.terminal.onResize(() => this.sendSize());
    // Ctrl-V pastes, and Ctrl-C copies while something is selected, as elsewhere in the browser.
    this.terminal.attachCustomKeyEventHandler(({ ctrlKey, altKey, key }) => {
      const isCopy = key === "c" && this.terminal.hasSelection();
      if (ctrlKey && isCopy) setTimeout(() => this.terminal.clearSelection(), 100);
      return !(ctrlKey && !altKey && (key === "v" || isCopy));
    });
  }

  connect() {
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/jobs/${running().dataset.job}/exec/`);
    Object.assign(this, { socket, unsent: [], inFlight: 0, dealtWith: 0, words: "Connecting…" });
    let ending = "The connection was lost.";
    socket.binaryType = "arraybuffer";
    socket.onopen = () => {
      socket.send(JSON.stringify({ pod: this.pod, tty: true }));
      this.sendSize();
    };
    socket.onmessage = ({ data }) => {
      const [channel, bytes] = [new Uint8Array(data)[0], new Uint8Array(data, 1)];
      if (channel === ACKNOWLEDGE) {
        this.inFlight -= new DataView(data).getUint32(1);
        this.flush();
      } else if (channel === STATUS) {
        const { error, exit_code } = JSON.parse(new TextDecoder().decode(bytes));
        ending = error || `The shell ended${exit_code ? ` with code ${exit_code}` : ""}.`;
      } else {
        if (this.words === "Connecting…") this.say("Connected.");
        this.terminal.write(bytes, () => socket === this.socket && this.acknowledge(data.byteLength));
      }
    };
    socket.onclose = () => {
      this.socket = null;
      this.terminal.write(`\r\n\x1b[0;33m${ending.replace(/\p{Cc}/gu, " ")}\x1b[0m\r\n`);
      this.say(ending);
    };
    this.terminal.focus();
  }

  say(words) {
    this.words = words;
    show();
  }

  sendSize() {
    this.send(RESIZE, encoder.encode(JSON.stringify({ Width: this.terminal.cols, Height: this.terminal.rows })));
  }

  send(channel, bytes) {
    for (let start = 0; this.socket && start < bytes.length; start += PIECE_BYTES) {
      const piece = bytes.subarray(start, start + PIECE_BYTES);
      const message = new Uint8Array(piece.length + 1).fill(channel, 0, 1);
      message.set(piece, 1);
      this.unsent.push(message);
    }
    this.flush();
  }

  flush() {
    while (this.socket?.readyState === WebSocket.OPEN && this.unsent.length && this.inFlight < WINDOW_BYTES) {
      this.inFlight += Math.max(LEAST_COST, this.unsent[0].length);
      this.socket.send(this.unsent.shift());
    }
  }

  acknowledge(size) {
    this.dealtWith += Math.max(LEAST_COST, size);
    if (this.dealtWith < WINDOW_BYTES / 4) return;
    const message = new DataView(new ArrayBuffer(5));
    message.setUint8(0, ACKNOWLEDGE);
    message.setUint32(1, this.dealtWith);
    this.dealtWith = 0;
    this.socket.send(message);
  }
}

const isRunning = (pod) => [...running().options].some((option) => option.value === pod);

function show() {
  const session = sessions.get(picker.value);
  for (const each of sessions.values()) each.element.hidden = each !== session;
  screens.dataset.empty = session ? "" : running().dataset.empty;
  state.textContent = session?.words ?? "";
  button.hidden = Boolean(session?.socket) || !isRunning(picker.value);
  picker.hidden = !picker.options.length;
}

async function connect() {
  const [library, pod] = [await import("../vendor/xterm/xterm.js"), picker.value];
  screens.dataset.empty = ""; // which gives it its full height
  if (!sessions.has(pod)) sessions.set(pod, new Session(library, pod));
  if (!sessions.get(pod).socket) sessions.get(pod).connect();
  show();
}

// A pod that has ended stays in the list while it is the one on the screen.
function update() {
  const options = [...running().options].map((option) => option.cloneNode(true));
  const chosen = picker.selectedOptions[0];
  const isReplaced = options.some((option) => option.text === chosen?.text);
  if (sessions.has(picker.value) && !isRunning(picker.value) && !isReplaced) options.push(chosen.cloneNode(true));
  if (options.map((option) => option.outerHTML).join() !== [...picker.options].map((option) => option.outerHTML).join()) {
    const before = picker.value;
    picker.replaceChildren(...options);
    if (options.some((option) => option.value === before)) picker.value = before;
  }
  show();
  // An operator's entry is recorded, so it takes a click.
  if (!panel.hidden && "isOwner" in running().dataset && isRunning(picker.value) && !sessions.has(picker.value)) connect();
}

button.addEventListener("click", connect);
picker.addEventListener("change", update);
document.addEventListener("refreshed", update);
addEventListener("click", ({ target }) => {
  if (!target.closest("[aria-controls=terminal-panel]")) return;
  update();
  sessions.get(picker.value)?.terminal.focus();
});
update();
