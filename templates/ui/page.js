// The page as a whole: it follows the events, and shows the lab's state and its results.
const MOST_NAMED = 12;
// Each state has a sign and a word beside its colour. The worst comes first.
const LOOKS = {
  failed: { sign: "✗", word: "failed a check", tone: "failed" },
  unhealthy: { sign: "!", word: "unhealthy", tone: "failed" },
  stopped: { sign: "■", word: "stopped", tone: "stopped" },
  starting: { sign: "◐", word: "starting", tone: "starting" },
  absent: { sign: "○", word: "not started", tone: "absent" },
  unknown: { sign: "?", word: "unknown", tone: "absent" },
  passed: { sign: "✓", word: "passed", tone: "passed" },
  ready: { sign: "●", word: "ready", tone: "ready" },
};
let topology = "", drawnMap = "", drawnResults = "", drawnLinks = "", isConnected = false;

function lookOf({ name, state }) {
  if (state === "ready") return LOOKS[Object.hasOwn(lab.checks.nodes, name) ? lab.checks.nodes[name] : state];
  return LOOKS[{ created: "starting", restarting: "unhealthy" }[state] ?? state] ?? LOOKS.stopped;
}

function showTab(name) {
  for (const tab of all("[role=tab]")) {
    const isShown = tab.id === `tab-${name}`;
    [tab.ariaSelected, tab.tabIndex, one(`#${tab.getAttribute("aria-controls")}`).hidden] = [isShown, isShown ? 0 : -1, !isShown];
  }
  if (name === "queries" && !frozen) list.scrollTop = list.scrollHeight;
}

function pick(name) {
  choose(services.has(name) ? name : null);
  if (chosen) showTab("service");
}

// A node that has failed leads to why.
function showFailure(name) {
  const results = all("#results details").find((details) => details.dataset.name === name);
  if (map.cards.has(name)) map.focus(map.cards.get(name));
  pick(name);
  if (lookOf(services.get(name)) !== LOOKS.failed) return;
  showTab("checks");
  if (results) results.open = true;
  (results ?? one("#results .word.failed"))?.scrollIntoView({ block: "nearest" });
}

// Replaces what a container holds only if that would differ, so that the focus stays.
function fill(container, children) {
  const text = (nodes) => [...nodes].map((node) => node.outerHTML).join();
  if (text(children) !== text(container.children)) container.replaceChildren(...children);
  container.hidden = !children.length;
}

function showStates() {
  const having = new Map(Object.values(LOOKS).map((look) => [look, []]));
  for (const service of lab.services) {
    const look = lookOf(service), card = map.cards.get(service.name);
    having.get(look).push(service.name);
    if (!card || card.dataset.state === look.word) continue;
    card.classList.remove(...Object.values(LOOKS).map(({ tone }) => tone));
    card.classList.add(look.tone);
    [card.dataset.state, card.ariaLabel] = [look.word, `${service.name}, ${look.word}`];
    setText(one(".mark", card), look.sign);
  }
  const counts = [...having].filter(([, names]) => names.length);
  fill(one("#states"), counts.map(([{ sign, word, tone }, names]) => element("span", { className: tone }, `${sign} ${names.length} ${word}`)));
  const troubled = [LOOKS.failed, LOOKS.unhealthy, LOOKS.stopped].flatMap((look) => having.get(look).map((name) => [name, look]));
  const button = ([name, { sign, word, tone }]) =>
    element("button", { type: "button", className: tone, title: word, onclick: () => showFailure(name) }, `${sign} ${name}`);
  const more = troubled[MOST_NAMED] ? [element("span", {}, `and ${troubled.length - MOST_NAMED} more`)] : [];
  fill(one("#attention"), [...troubled.slice(0, MOST_NAMED).map(button), ...more]);
}

function showLinks() {
  const links = JSON.stringify(lab.links);
  if (links === drawnLinks) return;
  drawnLinks = links;
  drawLinks();
  const alike = new Map();
  for (const [name, link] of Object.entries(lab.links)) {
    const text = linkText(link);
    alike.set(text, [...(alike.get(text) ?? []), name]);
  }
  const row = ([text, names]) => {
    const words = ["link", ...names, "--clear"], who = names[3] ? `${names[0]} and ${names.length - 1} more` : names.join(", ");
    const button = element("button", { type: "button", onclick: () => press(button, words) }, "Lift");
    return element("div", { className: "action" }, element("b", {}, `${who}: ${text}`), button, element("code", {}, commandLine(words)));
  };
  fill(one("#links"), [...alike].map(row));
}

function showOutcome() {
  const { ok, text, by, ended, status } = lab.checks, outcome = one("#outcome");
  const sign = ok === null ? "" : ok ? "✓ " : "✗ ";
  setText(outcome, `${sign}${text}${ended ? "" : "…"}`);
  outcome.className = `outcome ${ok === null ? "quiet" : ok ? "passed" : "failed"}`;
  setText(one("#name"), lab.name || lab.file);
  setText(one("#status"), status.split("\n")[0] || (lab.name && `${plural(lab.services.length, "service")} on ${lab.network}`));
  const how = by === "test" ? "By dnsb test, on fresh nodes" : "On the running lab, as by dnsb watch";
  setText(one("#judged"), `${how}${ended ? `, at ${clock(ended)}` : ""}. Each save checks again.`);
  document.title = `${sign}${lab.name || lab.file}: ${text}`;
}

function showUnheard() {
  const failed = lab.services.filter((service) => service.tap_error);
  const left = lab.services.filter((service) => service.serves_dns && service.state === "ready" && !service.tapped);
  const text = failed.length
    ? `Queries are not heard at ${failed.map(({ name }) => name).join(", ")}: ${failed[0].tap_error}`
    : left.length ? `Queries are not heard at ${plural(left.length, "DNS server")}, so they show only if their sender is heard.` : "";
  setText(one("#unheard"), text);
  one("#unheard").hidden = !text;
}

function showLost(text) {
  setText(one("#lost"), text);
  one("#lost").hidden = !text;
  document.body.classList.toggle("stale", Boolean(text));
}

async function readMap() {
  setOptions(one("#view"), lab.views.map((view) => [view]));
  one("#grouping").hidden = lab.views.length < 2;
  const view = one("#view").value, wanted = view + topology;
  if (wanted === drawnMap) return;
  const shape = (map.canvas.clientWidth / (map.canvas.clientHeight || 1)).toFixed(2);
  const drawing = await getText(`map?view=${view}&window=${shape}`), focused = document.activeElement.closest(".card")?.dataset.name;
  // dnsb has quoted all text in it.
  map.canvas.innerHTML = drawing;
  map.canvas.append(overlay);
  map.load({ refit: !drawnMap.startsWith(view) });
  resetOverlay();
  goTo(step);
  if (map.cards.has(focused)) map.focus(map.cards.get(focused));
  [drawnMap, drawnLinks] = [wanted, ""];
}

async function readResults() {
  const results = await getText("results"), box = one("#results");
  if (results === drawnResults) return;
  const opened = new Set(all("details[open]", box).map((details) => details.dataset.name));
  // Likewise.
  box.innerHTML = drawnResults = results;
  for (const details of all("details[data-name]", box)) details.open ||= opened.has(details.dataset.name);
}

const refresh = throttled(async () => {
  const isFirst = !lab?.name;
  lab = await getJson("lab");
  services = new Map(lab.services.map((service) => [service.name, service]));
  await Promise.all([readMap(), readResults()]);
  if (isFirst && !lab.services.some((service) => service.serves_dns)) showTab("checks");
  if (isConnected) showLost(lab.error && `The state of the lab is not known: ${lab.error}`);
  [showOutcome, showStates, showLinks, showUnheard, showAsk, showService].forEach((show) => show());
}, 150);

function handle(event, isLive) {
  if (event.type === "query") return takeQuery(event, isLive);
  if (event.type === "response") return takeResponse(event, isLive);
  if (event.type === "traffic") return showSampling(({ rates } = event));
  if (event.type === "connected") isConnected = true;
  if (event.type === "topology") topology = JSON.stringify([event.cards, event.relations]);
  if (event.type === "ready") readConfigSoon();
  refresh();
}

async function follow() {
  while (true) {
    await readEvents(handle).catch(() => {});
    [isConnected, rates] = [false, {}];
    showLost("dnsb ui does not answer, so this page is out of date. If it was started again, open its new address.");
    document.title = "dnsb ui does not answer";
    await pause(1000);
  }
}

for (const tab of all("[role=tab]")) {
  tab.addEventListener("click", () => showTab(tab.getAttribute("aria-controls")));
  tab.addEventListener("keydown", ({ key }) => {
    const next = { ArrowLeft: tab.previousElementSibling, ArrowRight: tab.nextElementSibling }[key];
    next?.click();
    next?.focus();
  });
}
map.addEventListener("choose", ({ detail: card }) => pick(card?.dataset.name));
one("#view").addEventListener("change", refresh);
one("#outcome").addEventListener("click", () => showTab("checks"));
actions.test = () => ["test"];
actions["converge-all"] = () => lab.services.some((service) => service.is_agent) && ["converge"];
showTab("queries");
showActions();
follow();
