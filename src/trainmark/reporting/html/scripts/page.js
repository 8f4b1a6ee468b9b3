// Charts behind a closed disclosure wait until it opens.
function showCharts() {
  for (const holder of document.querySelectorAll(".drawing:empty")) {
    if (holder.closest("details:not([open])")) continue;
    const drawing = JSON.parse(holder.nextElementSibling.textContent);
    if (drawing.bars) showBars(holder, drawing);
    else showLines(holder, drawing, holder.parentElement.querySelector("h3").textContent);
  }
}

// A finding may link to a chart that is folded away.
function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  const fold = target?.closest("details");
  if (!fold) return;
  fold.open = true;
  showCharts();
  target.scrollIntoView();
}

showCharts();
document.querySelectorAll("#table").forEach((data) => showTable(data.parentElement, JSON.parse(data.textContent)));
document.addEventListener("toggle", showCharts, true);
document.addEventListener("click", ({ target }) => target.hash && reveal(target.hash));
reveal(location.hash);
