const all = (selector) => [...document.querySelectorAll(selector)];
const [svg, search, zoom] = ["svg", "input", "button"].map((tag) => document.querySelector(tag));
const cards = all(".card"), arrows = all(".arrow"), rows = all("[data-name]:not(.card)");
const boxOf = (card) => card.parentNode.dataset.box;

// Keeps the chosen cards and their arrows bright, and with `neighbours` the cards at the other ends too.
function show(chosen, neighbours) {
  const picked = new Set(chosen), boxes = new Set((chosen ?? []).map(boxOf)), near = new Set();
  for (const arrow of arrows) {
    const { from, to } = arrow.dataset;
    if (neighbours && boxes.has(from)) near.add(to);
    if (neighbours && boxes.has(to)) near.add(from);
    arrow.classList.toggle("dim", Boolean(chosen) && !boxes.has(from) && !boxes.has(to));
  }
  const bright = new Set();
  for (const card of cards) {
    if (!chosen || picked.has(card) || near.has(boxOf(card))) bright.add(card.dataset.name);
    card.classList.toggle("dim", !bright.has(card.dataset.name));
    card.classList.toggle("chosen", picked.has(card));
  }
  for (const row of rows) row.hidden = !bright.has(row.dataset.name);
}

function choose(event) {
  const card = event.target.closest(".card");
  search.value = "";
  show(card && !card.classList.contains("chosen") ? [card] : null, true);
}

svg.addEventListener("click", choose);
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") show(null);
  if (event.key === "Enter" && event.target.matches(".card")) choose(event);
});
search.addEventListener("input", () => {
  const word = search.value.trim().toLowerCase();
  show(word ? cards.filter((card) => card.textContent.toLowerCase().includes(word)) : null, false);
});
zoom.addEventListener("click", () => zoom.setAttribute("aria-pressed", svg.classList.toggle("actual")));
search.hidden = false;
zoom.hidden = svg.width.baseVal.value <= svg.clientWidth + 1;
