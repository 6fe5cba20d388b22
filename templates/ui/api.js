// Talking to dnsb, and running its commands.
const token = new URLSearchParams(location.search).get("token");
const one = (selector, within = document) => within.querySelector(selector);
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const plural = (count, word) => `${count.toLocaleString("en")} ${word}${count === 1 ? "" : "s"}`;
const clock = (time) => new Date(time).toTimeString().slice(0, 8);
const map = new LabMap(one("#find"));
// The last answer to /api/lab, and its services by name.
let lab = null, services = new Map();

// All that comes from the lab enters the page through this or `setText`, and so stays text.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Text that has not changed is left alone, so a selection lasts and a screen reader stays quiet.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setOptions(select, options) {
  if (select.dataset.options === JSON.stringify(options)) return;
  const before = select.selectedOptions[0]?.value;
  select.dataset.options = JSON.stringify(options);
  select.replaceChildren(...options.map(([value, label]) => new Option(label ?? value, value, false, value === before)));
}

async function request(path, options = {}) {
  const response = await fetch(`/api/${path}`, { ...options, headers: { Authorization: `Bearer ${token}` } });
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

const getJson = async (path) => (await request(path)).json();
const getText = async (path) => (await request(path)).text();

// EventSource cannot send the token. `isLive` is false for the events that came before this page.
async function readEvents(handle) {
  const reader = (await request("events")).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "", isLive = false;
  for (let read; !(read = await reader.read()).done; ) {
    const blocks = (rest + read.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      if (block.startsWith("data: ")) handle(JSON.parse(block.slice(6)), isLive);
      else handle({ type: "connected" }, (isLive = true));
    }
  }
}

// Gives a function that has `work` run soon, and once more if it is called meanwhile.
function throttled(work, ms) {
  let isWanted = false, isBusy = false;
  return async () => {
    isWanted = true;
    if (isBusy) return;
    isBusy = true;
    while (isWanted) {
      await pause(10);
      isWanted = false;
      const began = performance.now();
      await Promise.resolve().then(work).catch(console.warn);
      await pause(Math.max(ms, performance.now() - began));
    }
    isBusy = false;
  };
}

function commandLine([command, ...words]) {
  const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
  return ["dnsb", command, lab.file, ...words, ...lab.flags[command]].map(quoted).join(" ");
}

async function run([command, ...words]) {
  try {
    return await (await request("commands", { method: "POST", body: JSON.stringify({ command, arguments: words }) })).json();
  } catch (failure) {
    return { code: -1, stdout: "", stderr: failure.message };
  }
}

let lastPressed = null;

// The button keeps the focus while its command runs, so it is not disabled.
async function press(button, words) {
  if (button.ariaBusy) return;
  const output = one("#output"), [line, state, printed] = ["code", "b", "pre"].map((tag) => one(tag, output));
  const mine = (lastPressed = {});
  const show = (word, tone, text) => {
    [line.textContent, state.textContent, state.className, printed.textContent] = [commandLine(words), word, tone, text];
    output.hidden = false;
  };
  button.ariaBusy = "true";
  show("running…", "quiet", "");
  const { code, stdout, stderr, diffs = [] } = await run(words);
  button.ariaBusy = null;
  if (code || lastPressed === mine) show(code ? "✗ failed" : "✓ done", code ? "failed" : "passed", [stdout + stderr, ...diffs].join("\n").trim());
}

// By the name of a form, what gives its command. Without one, the form is hidden.
const actions = {};

function showActions() {
  for (const form of all("[data-action]")) {
    const words = lab && actions[form.dataset.action](form.elements.value?.value);
    form.hidden = !words;
    if (words) setText(one("code", form), commandLine(words));
  }
}

for (const form of all("[data-action]")) {
  form.addEventListener("input", showActions);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    press(one("button", form), actions[form.dataset.action](form.elements.value?.value));
  });
}
one("#output button").addEventListener("click", () => (one("#output").hidden = true));
