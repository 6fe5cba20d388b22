// A node's card leads to its results.
function reveal(event) {
  const name = event.target.closest(".card")?.dataset.name;
  const row = rows.find((row) => row.dataset.name === name);
  if (!row) return;
  show(null);
  row.open = true;
  row.scrollIntoView();
}

svg.addEventListener("click", reveal);
document.addEventListener("keydown", (event) => event.key === "Enter" && reveal(event));
