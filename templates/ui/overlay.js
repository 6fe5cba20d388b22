// What is drawn over the map: links, cuts and packets. It is a layer of its own, so a large map is not repainted.
const BEND = 0.4, MOST_FLIGHTS = 24, FLIGHT_MS = 450, STAGGER_MS = 110, LONGEST_WAIT_MS = 1800;

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const layers = { links: shape("g", {}), flights: shape("g", {}), held: shape("g", {}) };
const overlay = shape("svg", { class: "overlay", "aria-hidden": true }, ...Object.values(layers));
let routes = new Map(), tiles = null, nextFlight = 0;

function resetOverlay() {
  [routes, tiles] = [new Map(), null];
  layers.flights.replaceChildren();
}

// The element of a service or a subnet, if this view has one.
function placeOf(name) {
  const subnet = `subnet ${name}`;
  return map.cards.get(name) ?? map.cards.get(subnet) ?? all("[data-subnet]").find((frame) => frame.dataset.subnet === subnet);
}

// Where the line from a box's middle to a point leaves the box.
function edge(box, to) {
  const dx = to.x - box.x, dy = to.y - box.y;
  const share = Math.min(box.width / 2 / Math.abs(dx), box.height / 2 / Math.abs(dy), 1);
  return `${box.x + dx * share},${box.y + dy * share}`;
}

// At how many points a curve is over a card, or off the map.
function coveredBy(a, bend, b) {
  const holds = ({ left, top, width, height }, x, y) => x >= left && x <= left + width && y >= top && y <= top + height;
  tiles ??= all(".box > :is(.card, .copies)", map.svg).map((tile) => map.bounds(tile));
  const others = tiles.filter((tile) => !holds(tile, a.x, a.y) && !holds(tile, b.x, b.y)), shown = map.svg.viewBox.baseVal;
  const view = { left: shown.x, top: shown.y, width: shown.width, height: shown.height };
  return [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9].filter((t) => {
    const [x, y] = ["x", "y"].map((axis) => (1 - t) ** 2 * a[axis] + 2 * t * (1 - t) * bend[axis] + t ** 2 * b[axis]);
    return !holds(view, x, y) || others.some((tile) => holds(tile, x, y));
  }).length;
}

// It bends to its right, so that the way there and the way back are apart, unless another bend covers less.
function arc(from, to) {
  const [a, b] = [map.bounds(from), map.bounds(to)];
  if (from === to) {
    const isAbove = map.svg.matches(".across") || from.matches(".cell");
    return isAbove ? `M${a.x - 8},${a.top} c-16,-40 32,-40 16,0` : `M${a.left},${a.y - 8} c-40,-16 -40,32 0,16`;
  }
  // Between boxes that almost touch, it goes round their side.
  const dx = b.x - a.x, dy = b.y - a.y, gap = Math.max(Math.abs(dx) - (a.width + b.width) / 2, Math.abs(dy) - (a.height + b.height) / 2);
  const side = Math.abs(dx) > Math.abs(dy) ? Math.min(a.height, b.height) : Math.min(a.width, b.width);
  const share = gap < 40 ? (side / 2 + 80) / (Math.hypot(dx, dy) || 1) : BEND;
  const bends = [1, -1, 1.6, -1.6].map((times) => ({ x: a.x + dx / 2 - dy * share * times, y: a.y + dy / 2 + dx * share * times }));
  const covered = bends.map((bend) => coveredBy(a, bend, b)), bend = bends[covered.indexOf(Math.min(...covered))];
  return `M${edge(a, bend)} Q${bend.x},${bend.y} ${edge(b, bend)}`;
}

// Along the arrow between the two, if there is one.
function pathBetween(from, to) {
  const isAlone = (end) => end.parentNode.matches(".box") && end.parentNode.children.length === 1;
  const between = (a, b) => map.arrows.find(({ dataset }) => dataset.from === boxOf(a) && dataset.to === boxOf(b));
  const arrow = isAlone(from) && isAlone(to) && (between(from, to) ?? between(to, from));
  return { d: arrow ? one("path", arrow).getAttribute("d") : arc(from, to), isReversed: Boolean(arrow) && !between(from, to) };
}

// What is not on the map shows as a loop at the other end.
function routeOf(source, target) {
  const from = map.cards.get(source) ?? map.cards.get(target), to = map.cards.get(target) ?? from;
  if (!from) return null;
  const key = `${from.dataset.name} ${to.dataset.name}`;
  if (!routes.has(key)) routes.set(key, pathBetween(from, to));
  return routes.get(key);
}

// A query is a dot, a reply a square, and a failure a cross. Each points the way that it goes.
function packet({ source, target, kind }) {
  const route = routeOf(source, target);
  if (!route) return null;
  const signs = { query: "M-6,0a6,6 0 1 0 12,0a6,6 0 1 0 -12,0", reply: "M-5,-5h10v10h-10z", failure: "M-5,-5L5,5M-5,5L5,-5" };
  const sign = shape("path", { class: "sign", d: signs[kind] }), carrier = shape("g", {}, sign);
  carrier.style.cssText = `offset-path: path("${route.d}"); offset-rotate: 0deg`;
  const stops = route.isReversed ? ["100%", "0%"] : ["0%", "100%"];
  const group = shape("g", { class: `packet ${kind}` }, shape("path", { class: "trail", d: route.d }), carrier);
  const isStill = matchMedia("(prefers-reduced-motion)").matches;
  const travel = (timing) =>
    carrier.animate({ offsetDistance: isStill ? stops[1] : stops }, { duration: FLIGHT_MS, fill: "both", ...timing });
  return { group, travel };
}

// A whole resolution takes milliseconds. Its packets leave one after another, so that the eye can follow.
function fly(message) {
  const now = performance.now(), delay = Math.max(0, nextFlight - now);
  const flight = !document.hidden && delay < LONGEST_WAIT_MS && layers.flights.childElementCount < MOST_FLIGHTS && packet(message);
  if (!flight) return;
  nextFlight = now + delay + STAGGER_MS;
  flight.group.style.opacity = 0;
  layers.flights.append(flight.group);
  flight.travel({ delay });
  const fade = [{ opacity: 1 }, { opacity: 1, offset: 0.6 }, { opacity: 0 }];
  flight.group.animate(fade, { delay, duration: FLIGHT_MS * 1.7 }).onfinish = () => flight.group.remove();
}

// Shows one packet until the next, or with null none.
function hold(message) {
  const flight = message && packet(message);
  layers.held.replaceChildren(...(flight ? [flight.group] : []));
  if (!flight) return;
  layers.flights.replaceChildren();
  flight.travel({});
}

// The point is its middle, or with `hangs` near its upper right corner.
function badge(x, y, text, tone, hangs = false) {
  const width = text.length * 7.25 + 12, [dx, dy] = hangs ? [12 - width / 2, 3] : [0, 0];
  const box = shape("rect", { x: dx - width / 2, y: dy - 9, width, height: 18, rx: 9 });
  const label = shape("g", {}, box, shape("text", { x: dx, y: dy + 4 }, text));
  return shape("g", { class: `badge ${tone}`, transform: `translate(${x},${y})` }, label);
}

const measuresOf = (link) => Object.entries(link).filter(([key]) => key !== "cut").map((pair) => pair.join(" "));
const linkText = (link) => [...measuresOf(link), ...(link.cut ? [`cut from ${link.cut.join(" and ")}`] : [])].join(", ");

function drawLinks() {
  const lines = [], badges = [], labels = new Map(), drawn = new Set();
  const tileOf = (place) => place.closest(".copies") ?? place;
  for (const [name, link] of Object.entries(lab.links)) {
    const place = placeOf(name), texts = measuresOf(link);
    if (!place) continue;
    for (const peer of link.cut ?? []) {
      const other = placeOf(peer);
      // All the cuts of a count's copies from one peer share a line.
      const ends = other && [place, other].map((end) => JSON.stringify(map.bounds(tileOf(end)))).sort().join();
      if (!other || other.parentNode.contains(place) && other.matches(".frame")) texts.push(`cut from ${peer}`);
      else if (!drawn.has(ends)) {
        // In this order it bends left or down, where the badges are not.
        const order = (end) => map.bounds(end).x + map.bounds(end).y;
        const line = shape("path", { class: "cut", d: pathBetween(...[place, other].sort((a, b) => order(a) - order(b))).d });
        const { x, y } = line.getPointAtLength(line.getTotalLength() / 2);
        drawn.add(ends);
        lines.push(line);
        badges.push(badge(x, y, "✂ cut", "failed"));
      }
    }
    labels.set(tileOf(place), new Set([...(labels.get(tileOf(place)) ?? []), ...texts]));
  }
  for (const [tile, texts] of labels) {
    const { left, top, width, height } = map.bounds(tile), text = [...texts].slice(0, 3).join(", ");
    if (text) badges.push(badge(left + width, top + height, text, "slowed", true));
  }
  layers.links.replaceChildren(...lines, ...badges);
}
