// The box that asks a question. It runs `dnsb dig`, and again with --trace or --why where those say more.
const askForm = one("#ask"), answer = one("#answer");
let lastAsked = null;

function digWords(how) {
  const { question, via } = askForm.elements;
  const asked = question.value.trim() || "NAME";
  return ["dig", ...asked.split(/\s+/), ...(via.value ? ["--via", via.value] : []), how];
}

function showAsk() {
  const servers = lab.services.filter((service) => service.serves_dns), others = lab.services.filter((service) => !service.serves_dns);
  // Of another's image, dnsb cannot know whether it serves DNS.
  const named = [...servers, ...others.filter((service) => service.family === "other")];
  setOptions(askForm.elements.via, [["", "default server"], ...named.map(({ name }) => [name, `via ${name}`])]);
  askForm.hidden = !named.length;
  setText(one("code", askForm), commandLine(digWords("--upstream")));
}

const recordsOf = (reply) => (reply.answer.length ? reply.answer : reply.authority).map((r) => `${r.name} ${r.ttl} ${r.type} ${r.data}`);
const line = (text, className = "") => element("p", { className }, text);
const block = (lines) => (lines.length ? [element("pre", {}, lines.join("\n"))] : []);

// Each item is its text, and whether it is a failure. Tries that are alike share a line.
function numbered(title, items) {
  const item = ([text, hasFailed]) => {
    const times = items.filter(([other]) => other === text).length;
    const said = `${text}${times > 1 ? `, ${times} times` : ""}${hasFailed ? " ✗" : ""}`;
    return element("li", { className: hasFailed ? "failed" : "" }, said);
  };
  return items.length ? [line(title, "quiet"), element("ol", {}, ...[...new Map(items)].map(item))] : [];
}

// The servers that never replied, with what the page knows of them.
function silences({ service, upstream }) {
  const replied = new Set(upstream.filter(({ took_ms }) => took_ms !== null).map(({ to }) => to));
  return [...new Set(upstream.map(({ to }) => to))].filter((name) => !replied.has(name)).map((name) => {
    const state = services.get(name)?.state ?? "ready", links = [name, service].filter((end) => Object.hasOwn(lab.links, end));
    const known = [...(state === "ready" ? [] : [`It is ${state}.`]), ...links.map((end) => `${end}: ${linkText(lab.links[end])}.`)];
    return [`${name} never replied to ${service}.`, ...known].join(" ");
  });
}

function replyParts(reply) {
  const who = reply.service ?? "the server", hasFailed = isFailure(reply);
  const headline = `${hasFailed ? "✗" : "✓"} ${reply.rcode} from ${who}${reply.flags.includes("ad") ? ", validated" : ""}`;
  const sent = (query) => [`${query.to}: ${query.name} ${query.type} → ${query.summary}`, isFailure(query)];
  const reasons = [
    ...(hasFailed ? silences(reply) : []),
    reply.failure,
    ...reply.errors.map((reason) => `extended error ${reason}`),
    ...reply.unreachable.map((server) => `${server} is not on the network, so a query to it could not leave`),
    reply.hint,
  ];
  return [
    element("p", {}, element("b", { className: hasFailed ? "failed" : "passed" }, headline)),
    ...block(recordsOf(reply)),
    ...reasons.filter(Boolean).map((reason) => line(reason)),
    ...numbered(`What ${who} asked:`, reply.upstream.map(sent)),
  ];
}

function traceParts({ hops }) {
  const hop = ({ service, address, zone, summary, outcome }) =>
    [`${service ?? address} for ${zone}: ${summary}`, !["answer", "referral", "alias"].includes(outcome)];
  return numbered("From the root down, with no cache:", hops.map(hop));
}

// Adds the command and what it found to the answer, and returns that. Null if it found nothing, or is outdated.
async function dig(words, parts, mine) {
  const waiting = line("running…", "quiet");
  answer.append(...(answer.children[1] ? [element("code", {}, commandLine(words))] : []), waiting);
  const { stdout, stderr } = await run([...words, "--json"]);
  if (lastAsked !== mine) return null;
  const found = stdout ? JSON.parse(stdout) : null;
  waiting.replaceWith(...(found ? parts(found) : block([stderr.trim()])));
  return found;
}

async function ask(event) {
  event.preventDefault();
  const mine = (lastAsked = {}), [upstream, trace, why] = ["--upstream", "--trace", "--why"].map(digWords);
  const close = element("button", { type: "button" }, "Close");
  close.addEventListener("click", () => ((answer.hidden = true), askForm.elements.question.focus()));
  answer.replaceChildren(close);
  answer.hidden = false;
  const reply = await dig(upstream, replyParts, mine);
  if (!reply) return;
  const hasRoot = lab.relations.some(({ kind }) => kind === "hint"), server = services.get(reply.service);
  const wasFromRoot = reply.upstream.some(({ to }) => services.get(to)?.facts.zones?.includes("."));
  const traced = hasRoot && (isFailure(reply) || !wasFromRoot) && (await dig(trace, traceParts, mine));
  // If the servers do answer, it is the resolver that rejects what they say.
  if (lastAsked === mine && reply.rcode === "SERVFAIL" && server?.validates && (!hasRoot || traced?.ok)) {
    await dig(why, (found) => [line(found.why.sentence)], mine);
  }
}

askForm.addEventListener("submit", ask);
askForm.addEventListener("input", showAsk);
