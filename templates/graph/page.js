const map = new LabMap(document.querySelector("input"));
const rows = all("[data-name]:not(.card)");

map.addEventListener("highlight", ({ detail: names }) => {
  for (const row of rows) row.hidden = Boolean(names) && !names.has(row.dataset.name);
});

// A node's card leads to its results, if the page has some. Otherwise it shows who the node has to do with.
map.addEventListener("choose", ({ detail: card }) => {
  const results = rows.find((row) => row.matches("details") && row.dataset.name === card?.dataset.name);
  map.highlight(card && !results ? [card] : null, true);
  if (!results) return;
  results.open = true;
  results.querySelector("summary").focus();
});
