// The panel of one service: its plots, buttons, log and config.
const PLOTTED = 60;
let chosen = null, lastUsage = null;
// For the last minute. Rates are kept for all services, and the rest from when one is chosen.
const recent = { cpu: [], memory: [], rates: [] };
let rates = {};

function remember(values, value) {
  if (values.push(value) > PLOTTED) values.shift();
}

function plot(key, values, shown, least) {
  const figure = one(`[data-plot=${key}]`), top = Math.max(least, ...values), first = PLOTTED - values.length;
  const points = values.map((value, index) => `${first + index},${(29 - (28 * value) / top).toFixed(1)}`).join(" ");
  one("polyline", figure).setAttribute("points", points);
  one("polygon", figure).setAttribute("points", points && `${first},30 ${points} ${PLOTTED - 1},30`);
  setText(one("b", figure), values.length ? shown(values.at(-1)) : "–");
  setText(one("small", figure), values.length ? `peak ${shown(Math.max(...values))}` : "no data");
}

function drawPlots() {
  plot("cpu", recent.cpu, (share) => `${(100 * share).toFixed(1)} %`, 0.05);
  plot("memory", recent.memory, (bytes) => `${(bytes / 2 ** 20).toFixed(0)} MiB`, 1);
  const own = services.get(chosen)?.tapped ? recent.rates.map((each) => each[chosen] ?? 0) : [];
  plot("rate", own, (rate) => `${rate.toLocaleString("en")}/s`, 5);
}

// Null if another service was chosen meanwhile.
async function about(part) {
  const name = chosen, said = await getJson(`services/${encodeURIComponent(name)}${part}`).catch(({ message }) => ({ error: message }));
  return name === chosen ? said : null;
}

async function readUsage() {
  const usage = await about("/usage");
  if (!usage) return;
  if (usage.error) recent.cpu.length = recent.memory.length = 0;
  else remember(recent.memory, usage.memory_bytes);
  // A restart sets the counter back.
  if (usage.cpu_seconds >= lastUsage?.cpu_seconds) {
    remember(recent.cpu, (usage.cpu_seconds - lastUsage.cpu_seconds) / (usage.at - lastUsage.at));
  }
  lastUsage = usage;
  drawPlots();
}

async function readLog() {
  const log = one("#log"), said = await about("/log"), wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 20;
  if (said) setText(log, said.error ?? (said.text || "(nothing)"));
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

async function readConfig() {
  const said = chosen && (await about("")), select = one("#file");
  if (!said) return;
  // The daemon's own config comes first.
  const files = said.files ?? [], main = files.find((file) => /(?<!resolv)\.conf$|salt\/(master|minion)$/.test(file));
  const entry = ["", "its entry in the lab, resolved"];
  setOptions(select, [...(main ? [[main]] : []), entry, ...files.filter((file) => file !== main).map((file) => [file])]);
  const file = select.value && (await about(`/file?${new URLSearchParams({ path: select.value })}`));
  if (file !== null) setText(one("#config"), said.error ?? (file ? file.error ?? file.text : said.config));
}

const readConfigSoon = throttled(readConfig, 50), readLogSoon = throttled(readLog, 50), readUsageSoon = throttled(readUsage, 50);

function showService() {
  const service = services.get(chosen);
  for (const [name, card] of map.cards) card.classList.toggle("chosen", name === chosen);
  one("#no-service").hidden = Boolean(service);
  one("#one-service").hidden = !service;
  if (service) {
    const { sign, word, tone } = lookOf(service), state = one("#service h2 b");
    setText(one("#service h2 span"), service.name);
    setText(state, `${sign} ${word}${service.exit_code === null ? "" : ` (${service.exit_code})`}`);
    state.className = tone;
    const facts = Object.entries(service.facts).map(([name, values]) => `${name}: ${values.slice(0, 8).join(", ")}${values[8] ? " …" : ""}`);
    const places = [service.machine && `machine ${service.machine}`, ...service.subnets.map((name) => `subnet ${name}`)];
    setText(one("#facts"), [service.role, service.software, service.address, ...places, ...facts].filter(Boolean).join(" · "));
    const near = lab.relations.flatMap(({ source, target }) => (source === chosen ? [target] : target === chosen ? [source] : []));
    const peers = new Set([...near.filter((name) => services.has(name)), ...lab.subnets, ...services.keys()]);
    setOptions(one("[data-action=cut] select"), [...peers].filter((name) => name !== chosen).map((name) => [name]));
  }
  showActions();
}

function choose(name) {
  if (name !== chosen) {
    [chosen, lastUsage, recent.cpu, recent.memory] = [name, null, [], []];
    for (const text of ["#log", "#config"]) setText(one(text), "");
    for (const select of all("#service select")) setOptions(select, []);
  }
  showService();
  drawPlots();
  if (chosen) [readConfigSoon, readLogSoon, readUsageSoon].forEach((read) => read());
}

setInterval(() => {
  remember(recent.rates, rates);
  if (!services.has(chosen) || document.hidden) return;
  readUsageSoon();
  if (!one("#service").hidden) readLogSoon();
}, 1000);
one("#file").addEventListener("change", readConfigSoon);
Object.assign(actions, {
  restart: () => chosen && ["restart", chosen],
  flush: () => services.get(chosen)?.caches && ["flush", chosen],
  converge: () => services.get(chosen)?.is_agent && ["converge", chosen],
  delay: (time) => chosen && ["link", chosen, "--delay", time],
  cut: (peer) => chosen && peer && ["link", chosen, "--cut", peer],
});
