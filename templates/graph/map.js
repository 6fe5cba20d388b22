const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const boxOf = (card) => card.closest(".box").dataset.box;

// The map of a lab: it fits its frame, zooms, and finds services. It sends `choose` when one is picked.
class LabMap extends EventTarget {
  static LARGEST_FIT = 1.25;
  static LEAST_READABLE = 0.5;
  static DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  // The middle of the view and its scale, once the user has moved it.
  #view = null;
  #dragged = false;

  constructor(search) {
    super();
    this.canvas = document.querySelector(".canvas");
    this.load();
    new ResizeObserver(() => this.#apply()).observe(this.canvas);
    this.canvas.addEventListener("click", (event) => this.#dragged || this.#choose(event.target.closest(".card")));
    this.canvas.addEventListener("keydown", (event) => this.#key(event));
    this.canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    for (const button of all(".zoom button")) button.addEventListener("click", () => this.#zoomBy(button.dataset.key));
    search.addEventListener("input", () => this.#find(search.value));
    search.addEventListener("keydown", (event) => {
      const [first] = event.key === "Enter" ? this.#find(search.value) : [];
      if (!first) return;
      if (this.#current().scale < LabMap.LEAST_READABLE) this.#apply({ ...this.bounds(first), scale: 1 });
      this.#choose(first);
    });
    search.hidden = document.querySelector(".zoom").hidden = false;
  }

  // Takes the drawing that is in the canvas now.
  load({ refit = false } = {}) {
    this.svg = this.canvas.querySelector(".drawing");
    this.cards = new Map(all(".card", this.canvas).map((card) => [card.dataset.name, card]));
    this.arrows = all(".arrow", this.canvas);
    this.whole = this.svg && DOMRect.fromRect(this.svg.viewBox.baseVal);
    this.cards.values().next().value?.setAttribute("tabindex", 0);
    if (refit) this.#view = null;
    this.#apply();
  }

  // Where an element of the drawing is, in the drawing's own units.
  bounds(element) {
    const { x, y, width, height } = element.querySelector("rect").getBBox();
    const corner = new DOMPoint(x, y).matrixTransform(this.svg.getCTM().inverse().multiply(element.getCTM()));
    return { left: corner.x, top: corner.y, width, height, x: corner.x + width / 2, y: corner.y + height / 2 };
  }

  // Keeps these cards and their arrows bright, and with `neighbours` the cards at the other ends too.
  highlight(chosen, neighbours) {
    const picked = new Set(chosen), boxes = new Set((chosen ?? []).map(boxOf)), near = new Set();
    for (const arrow of this.arrows) {
      const { from, to } = arrow.dataset;
      if (neighbours && boxes.has(from)) near.add(to);
      if (neighbours && boxes.has(to)) near.add(from);
      arrow.classList.toggle("dim", Boolean(chosen) && !boxes.has(from) && !boxes.has(to));
    }
    const bright = new Set();
    for (const [name, card] of this.cards) {
      if (!chosen || picked.has(card) || near.has(boxOf(card))) bright.add(name);
      card.classList.toggle("dim", !bright.has(name));
    }
    this.dispatchEvent(new CustomEvent("highlight", { detail: chosen && bright }));
  }

  // The map is one stop for Tab, however many services it has.
  focus(card) {
    for (const other of all('[tabindex="0"]', this.svg)) other.setAttribute("tabindex", -1);
    card.setAttribute("tabindex", 0);
    card.focus({ preventScroll: true });
    const { x, y } = this.bounds(card), shown = this.svg.viewBox.baseVal;
    if (x < shown.x || x > shown.x + shown.width || y < shown.y || y > shown.y + shown.height) {
      this.#apply({ ...this.#current(), x, y });
    }
  }

  #choose(card) {
    if (card) this.focus(card);
    this.dispatchEvent(new CustomEvent("choose", { detail: card }));
  }

  #find(text) {
    const word = text.trim().toLowerCase();
    const found = [...this.cards.values()].filter((card) => word && card.textContent.toLowerCase().includes(word));
    this.highlight(word ? found : null, false);
    const rank = (card) => (card.dataset.name === word ? 0 : card.dataset.name.includes(word) ? 1 : 2);
    return found.sort((one, other) => rank(one) - rank(other));
  }

  #fitted() {
    const { x, y, width, height } = this.whole, { clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height, LabMap.LARGEST_FIT) || 1;
    return { x: x + width / 2, y: y + height / 2, scale };
  }

  #current() {
    return this.#view ?? this.#fitted();
  }

  #apply(view = this.#view) {
    if (!this.svg) return;
    this.#view = view;
    const { x, y, scale } = this.#current();
    const width = this.canvas.clientWidth / scale, height = this.canvas.clientHeight / scale;
    this.canvas.style.setProperty("--shrunk", 1 / scale);
    for (const svg of all("svg", this.canvas)) svg.setAttribute("viewBox", [x - width / 2, y - height / 2, width, height]);
  }

  // The point that is `dx, dy` pixels from the middle stays where it is.
  #zoom(factor, dx = 0, dy = 0) {
    const { x, y, scale: before } = this.#current();
    const scale = Math.max(this.#fitted().scale / 2, Math.min(4, before * factor)), shift = 1 / before - 1 / scale;
    this.#apply({ x: x + dx * shift, y: y + dy * shift, scale });
  }

  #zoomBy(key) {
    if (!this.svg) return;
    key === "0" ? this.#apply(null) : this.#zoom(key === "-" ? 1 / 1.4 : 1.4);
  }

  // On a page that scrolls, the wheel zooms only with Ctrl, as a pinch does.
  #wheel(event) {
    if (!this.svg || (!event.ctrlKey && document.documentElement.scrollHeight > innerHeight)) return;
    event.preventDefault();
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const factor = Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 150);
    this.#zoom(factor, event.clientX - left - width / 2, event.clientY - top - height / 2);
  }

  #drag(start) {
    this.#dragged = false;
    if (!this.svg || start.button) return;
    const { x, y, scale } = this.#current(), over = new AbortController();
    const move = (event) => {
      const dx = event.clientX - start.clientX, dy = event.clientY - start.clientY;
      this.#dragged ||= Math.hypot(dx, dy) > 4;
      if (this.#dragged) this.#apply({ x: x - dx / scale, y: y - dy / scale, scale });
    };
    addEventListener("pointermove", move, { signal: over.signal });
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => over.abort(), { signal: over.signal });
  }

  #key(event) {
    const card = event.target.closest(".card"), direction = LabMap.DIRECTIONS[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (direction && card) this.focus(this.#next(card, direction));
    else if (["Enter", " ", "Escape"].includes(event.key)) this.#choose(event.key === "Escape" ? null : card);
    else if (["+", "=", "-", "0"].includes(event.key)) this.#zoomBy(event.key);
    else return;
    event.preventDefault();
  }

  // The nearest card that way. One straight ahead counts as nearer.
  #next(card, [dx, dy]) {
    const from = this.bounds(card);
    let best = card, least = Infinity;
    for (const other of this.cards.values()) {
      const { x, y } = this.bounds(other);
      const ahead = (x - from.x) * dx + (y - from.y) * dy, aside = Math.abs((x - from.x) * dy + (y - from.y) * dx);
      if (ahead > 1 && ahead + 2 * aside < least) [best, least] = [other, ahead + 2 * aside];
    }
    return best;
  }
}
