// Shows the viewer's unread notices behind a bell. A new one opens it for a moment, and goes to the desktop.

import { csrfToken } from "./csrf.js";
import { keepConnected } from "./socket.js";

const box = document.getElementById("notices");
const list = box.querySelector("ul");
const SHOWN_MS = 6000;
let newest, closer;

function item({ title, text, path }) {
  const row = box.querySelector("template").content.cloneNode(true);
  Object.assign(row.querySelector("a"), { href: path, textContent: title });
  row.querySelector("div").textContent = text;
  return row;
}

function announce({ key, title, text, path }) {
  // Every open tab gets here. The stored keys keep a reload from repeating it, and the tag lets the desktop show one.
  const told = JSON.parse(localStorage.getItem("jobdeck-told")) ?? [];
  if (told.includes(key)) return;
  localStorage.setItem("jobdeck-told", JSON.stringify([key, ...told].slice(0, 20)));
  box.open = true;
  clearTimeout(closer);
  closer = setTimeout(() => (box.open = box.matches(":hover, :focus-within")), SHOWN_MS);
  if (globalThis.Notification?.permission === "granted") new Notification(title, { body: text, tag: key }).onclick = () => open(path);
}

function show({ notices, count }) {
  box.hidden = !count;
  if (notices[0]?.id === newest) return;
  newest = notices[0]?.id;
  list.replaceChildren(...notices.map(item));
  box.querySelector("[role=status]").textContent = count;
  box.querySelector("button").textContent = count > 1 ? `Dismiss all ${count}` : "Dismiss";
  notices.forEach(announce);
}

document.addEventListener("click", ({ target }) => box.contains(target) || (box.open = false));
box.querySelector("button").addEventListener("click", () => {
  const headers = { "X-CSRFToken": csrfToken() };
  fetch(`/settings/notices/dismiss/${newest}/`, { method: "POST", headers });
});

keepConnected(() => "/ws/notices/", (message) => message && show(message), () => {});
