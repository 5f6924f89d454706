// Posts what the user does, one request at a time, and shows the screen that comes back.
import { patch } from "./patch.js";

const main = document.querySelector("main");
const alert = document.getElementById("alert");
const progress = document.getElementById("progress");
const [tab, screen] = location.pathname.split("/").slice(-2);
const limit = JSON.parse(document.body.dataset.limit);
const PATIENCE = 400; // Milliseconds before progress shows, and between its updates.
const queue = [];
let running = false;

// A request with the same `slot` as the last one waiting takes its place, so a drag never lags.
function enqueue(task, slot) {
  if (slot && queue.at(-1)?.slot === slot) queue.pop();
  queue.push({ task, slot });
  if (!running) run();
}

async function run() {
  running = true;
  main.ariaBusy = true;
  while (queue.length) {
    const timer = setInterval(showProgress, PATIENCE);
    try {
      await queue.shift().task();
    } catch {
      say("The app does not answer. If its window was closed, start it again with: oddsmith app");
    }
    clearInterval(timer);
    progress.hidden = true;
  }
  running = false;
  if (!leaving) main.ariaBusy = false;
}

async function showProgress() {
  const [stage, done, total] = await (await fetch("progress")).json();
  const bar = progress.querySelector("progress");
  progress.querySelector("span").textContent = `${stage || "Working"}…`;
  if (total && done < total) bar.value = done / total;
  else bar.removeAttribute("value");
  progress.hidden = !running;
}

function say(message) {
  Object.assign(alert, { textContent: message, hidden: !message });
  if (message) alert.scrollIntoView({ block: "nearest" });
}

let leaving = false;
function go(address) {
  leaving = true;
  location.assign(address);
}

async function post(route, body, control, name = "") {
  const place = control?.closest(".card")?.id ?? "open";
  const response = await fetch(`${screen}/${route}?${new URLSearchParams({ place, name })}`, { method: "POST", body });
  say(response.ok ? "" : await response.text());
  if (!response.ok) return;
  const attachment = response.headers.get("Content-Disposition");
  if (attachment) return save(await response.blob(), attachment);
  const answer = await response.json();
  if (answer.go) return go(answer.go);
  patch(main, answer.html, queue.length === 0);
  if (control) document.getElementById(place)?.querySelector(":scope > .error")?.scrollIntoView({ block: "nearest" });
}

function save(blob, attachment) {
  const [, encoded, plain] = attachment.match(/filename\*=utf-8''(.*)|filename="(.*)"/);
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: plain ?? decodeURIComponent(encoded) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function act(control, action, key, value, replaceable) {
  const slot = replaceable && JSON.stringify([action, key]);
  enqueue(() => post("act", JSON.stringify({ action, key, value }), control), slot);
}

function actOn(control) {
  const { action, key, live } = control.dataset;
  const value = control.type === "checkbox" ? control.checked : control.value;
  act(control, action, JSON.parse(key), value, live !== undefined);
}

function upload(input, file) {
  if (file.size > limit.bytes) say(limit.message);
  else enqueue(() => post("upload", file, input, file.name));
}

main.addEventListener("input", ({ target }) => "live" in target.dataset && actOn(target));
main.addEventListener("change", ({ target }) => {
  if (target.type === "file" && target.files.length) {
    upload(target, target.files[0]);
    target.value = "";
  } else if (target.dataset.action) actOn(target);
});
document.addEventListener("click", event => {
  const control = event.target.closest("button, a[href]");
  const { action, download, example } = control?.dataset ?? {};
  if (action) actOn(control);
  else if (download) enqueue(() => post("download", `{"key": ${download}}`, control));
  else if (example) enqueue(() => post("example", JSON.stringify({ key: example }), control));
  else if (control?.href && !control.download && queue.length) {
    event.preventDefault(); // Changes that are still waiting must reach the server first.
    enqueue(() => go(control.href));
  }
});
progress.querySelector("button").addEventListener("click", () => fetch("cancel", { method: "POST" }));

// A file may be dropped anywhere. Left to itself, the browser would leave the app to show it.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, event => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", type === "dragover");
    const input = main.querySelector("input[type=file]");
    if (type !== "drop") return;
    if (input) upload(input, event.dataTransfer.files[0]);
    else say("To open a file, drop it on the Data screen.");
  });
}

// Each tab holds a lock on its workspace. A second tab at the same address works on a copy.
addEventListener("pageshow", event => event.persisted && location.reload());
navigator.locks
  .request(tab, { signal: AbortSignal.timeout(500) }, () => {
    enqueue(() => post("act", "{}"));
    return new Promise(release => addEventListener("pagehide", release));
  })
  .catch(async () => location.replace((await (await fetch(`${screen}/copy`, { method: "POST" })).json()).go));
