// The list of queries: live, or paused and gone through step by step.
const MOST_KEPT = 1000, MOST_LISTED = 200, NO_REPLY_MS = 4000, REPLAY_MS = 900;
const list = one("#list"), listed = one("tbody", list);
// By number, the oldest first. Each gets its `response`, and a `row` once it is listed.
const queries = new Map();
// While the list is paused: the queries that it had, the step that is shown, and the timer of a replay.
let frozen = null, step = null, replaying = null, newest = 0;

const isFailure = ({ rcode }) => !["NOERROR", "NXDOMAIN"].includes(rcode);
const serverOf = (query) => query.response?.server ?? query.target;
const questionOf = (query) => `${query.name} ${query.record_type}${query.transport === "udp" ? "" : " (TCP)"}`;

function replyOf({ response, came }) {
  if (response) return `${isFailure(response) ? "✗ " : ""}${response.summary}`;
  return Date.now() - came < NO_REPLY_MS ? "…" : "✗ none seen";
}

function messageOf(query, isReply) {
  if (!isReply) return { source: query.source, target: serverOf(query), kind: "query" };
  return { source: serverOf(query), target: query.source, kind: isFailure(query.response) ? "failure" : "reply" };
}

function matching() {
  const words = one("#filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const text = (query) => `${query.source} ${serverOf(query)} ${questionOf(query)} ${replyOf(query)}`.toLowerCase();
  return (query) => words.every((word) => text(query).includes(word));
}

const shownQueries = () => (frozen ?? [...queries.values()]).filter(matching()).slice(-MOST_LISTED);

function rowOf(query) {
  const cell = (className) => element("td", { className });
  query.row ??= element("tr", { query }, cell("quiet"), cell(""), cell("question"), cell(""), cell("time quiet"));
  const reply = replyOf(query);
  const texts = [
    clock(query.at * 1000),
    query.source === serverOf(query) ? `within ${query.source}` : `${query.source} → ${serverOf(query)}`,
    questionOf(query),
    reply,
    query.response?.milliseconds.toFixed(1) ?? "",
  ];
  texts.forEach((text, index) => setText(query.row.children[index], text));
  query.row.children[3].classList.toggle("failed", reply.startsWith("✗"));
  query.row.ariaCurrent = query === step?.query ? "step" : null;
  return query.row;
}

function drawQueries() {
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 30;
  const rows = shownQueries().map(rowOf), kept = new Set(rows);
  for (const row of [...listed.children]) if (!kept.has(row)) row.remove();
  rows.forEach((row, index) => listed.children[index] === row || listed.insertBefore(row, listed.children[index] ?? null));
  if (wasAtEnd && !frozen) list.scrollTop = list.scrollHeight;
  const waiting = frozen ? newest - frozen.until : 0;
  setText(one("#pause"), frozen ? `Resume${waiting ? ` (${waiting})` : ""}` : "Pause");
  setText(one("#replay"), replaying ? "Stop" : "Replay");
  setText(one("#empty"), rows.length ? "" : queries.size ? "No query matches." : "No query yet. Ask one above.");
}

const drawQueriesSoon = throttled(drawQueries, 100);

function takeQuery(query, isLive) {
  // A page that connects again is given the latest queries again.
  if (query.number <= newest) return;
  newest = query.number;
  queries.set(query.number, { ...query, came: Date.parse(query.time) });
  if (queries.size > MOST_KEPT) queries.delete(queries.keys().next().value);
  announce(queries.get(query.number), false, isLive);
}

function takeResponse(response, isLive) {
  const query = queries.get(response.number);
  if (!query) return;
  query.response = response;
  announce(query, true, isLive);
}

function announce(query, isReply, isLive) {
  if (isLive && !frozen && matching()(query)) fly(messageOf(query, isReply));
  drawQueriesSoon();
}

function showSampling({ rates, sampled }) {
  const [name, rate] = Object.entries(rates).sort((a, b) => b[1] - a[1])[0] ?? [];
  one("#sampling").hidden = !sampled.length;
  const busiest = name ? `${name} gets ${rate.toLocaleString("en")} queries a second. ` : "";
  setText(one("#sampling"), `Sampling: ${busiest}Only some are listed.`);
}

// Each query and each reply is a step, in the order in which they happened.
function steps() {
  const both = shownQueries().flatMap((query) => [
    { query, isReply: false, at: query.at },
    ...(query.response ? [{ query, isReply: true, at: query.at + query.response.milliseconds / 1000 }] : []),
  ]);
  return both.sort((a, b) => a.at - b.at);
}

function freeze() {
  frozen ??= Object.assign([...queries.values()], { until: newest });
}

function goTo(next) {
  step = next;
  hold(step && messageOf(step.query, step.isReply));
  drawQueries();
  if (!step) return all("#caption > *").forEach((part) => setText(part, ""));
  const { query, isReply } = step, every = steps(), count = `${placeAmong(every) + 1} of ${every.length}`;
  const server = serverOf(query), client = query.source === server ? `a program within ${server}` : query.source;
  const said = isReply ? `${server} tells ${client}: ${query.response.summary}` : `${client} asks ${server}`;
  setText(one("#caption b"), `${count}: ${said}`);
  setText(one("#caption pre"), isReply ? query.response.records.join("\n") || "no records" : questionOf(query));
  query.row.scrollIntoView({ block: "nearest" });
}

const placeAmong = (every) => every.findIndex(({ query, isReply }) => query === step?.query && isReply === step.isReply);

// Returns whether there was a step that way.
function move(by) {
  freeze();
  const every = steps(), place = placeAmong(every), next = place < 0 ? every.at(by > 0 ? 0 : -1) : every[place + by];
  goTo(next ?? step);
  return Boolean(next);
}

function stopReplay() {
  clearInterval(replaying);
  replaying = null;
  drawQueries();
}

function resume() {
  frozen = null;
  goTo(null);
  list.scrollTop = list.scrollHeight;
}

function replay() {
  freeze();
  if (placeAmong(steps()) === steps().length - 1) step = null;
  replaying = setInterval(() => move(1) || stopReplay(), REPLAY_MS);
  move(1);
}

const controls = {
  pause: () => (frozen ? resume() : freeze()),
  back: () => move(-1),
  step: () => move(1),
  replay: (wasReplaying) => wasReplaying || replay(),
  clear: () => (queries.clear(), resume()),
};

function control(name) {
  const wasReplaying = Boolean(replaying);
  stopReplay();
  controls[name](wasReplaying);
  drawQueries();
}

for (const name of Object.keys(controls)) one(`#${name}`).addEventListener("click", () => control(name));
one("#filter").addEventListener("input", () => goTo(null));
list.addEventListener("keydown", (event) => {
  const name = { ArrowUp: "back", ArrowDown: "step", " ": "pause" }[event.key];
  if (!name) return;
  event.preventDefault();
  control(name);
});
listed.addEventListener("click", (event) => {
  const { query } = event.target.closest("tr");
  stopReplay();
  freeze();
  goTo({ query, isReply: Boolean(query.response) && query === step?.query && !step.isReply });
});
// A reply that stays away is no event.
setInterval(drawQueriesSoon, 1000);
actions["flush-all"] = () => lab.services.some((service) => service.caches) && ["flush"];
