// Shows the viewer's unread notices in a corner, and each once on the desktop.

import { keepConnected } from "./socket.js";

const box = document.getElementById("notices");
const list = box.querySelector("ul");
let newest = 0;

function item({ title, text, path }) {
  const row = box.querySelector("template").content.cloneNode(true);
  Object.assign(row.querySelector("a"), { href: path, textContent: title });
  row.querySelector("div").textContent = text;
  return row;
}

function tellDesktop({ key, title, text, path }) {
  // Every open tab gets here. The tag makes the browser show one, and the stored keys keep a reload from repeating it.
  const told = JSON.parse(localStorage.getItem("jobdeck-told")) ?? [];
  if (told.includes(key) || globalThis.Notification?.permission !== "granted") return;
  localStorage.setItem("jobdeck-told", JSON.stringify([key, ...told].slice(0, 20)));
  new Notification(title, { body: text, tag: key }).onclick = () => open(path);
}

function show({ notices, count }) {
  box.hidden = !count;
  if (notices[0]?.id === newest) return;
  newest = notices[0]?.id;
  list.replaceChildren(...notices.map(item));
  box.querySelector("button").textContent = count > 1 ? `Dismiss all ${count}` : "Dismiss";
  notices.forEach(tellDesktop);
}

box.querySelector("button").addEventListener("click", () => {
  const headers = { "X-CSRFToken": /jobdeck_csrf=(\w+)/.exec(document.cookie)?.[1] };
  fetch(`/settings/notices/dismiss/${newest}/`, { method: "POST", headers });
});

keepConnected(() => "/ws/notices/", show, () => {});
