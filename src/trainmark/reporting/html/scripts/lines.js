// What stands around a line chart: a legend that chooses its lines, and its figures as a table.
const drawnPlots = new Map();
const waitingPlots = new Map();

// A large report opens at once, since a chart is drawn only as it comes near.
const nearing = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearing.unobserve(target);
    drawnPlots.set(target, waitingPlots.get(target));
    drawPlot(target, drawnPlots.get(target));
  }
}, { rootMargin: "800px" });

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawnPlots.forEach((plot, element) => drawPlot(element, plot)));

function showLines(holder, plot, title) {
  const element = add(holder, "div", "", "plot");
  element.setAttribute("role", "img");
  element.setAttribute("aria-label", `${title}: ${plot.y} by ${plot.x}. Its figures follow.`);
  waitingPlots.set(element, plot);
  nearing.observe(element);

  const cut = Object.assign(document.createElement("p"), { className: "quiet", textContent: "Some intervals are cut at the top. The figures have them whole." });
  function refresh() {
    const shown = plot.lines.filter((line) => line.is_shown);
    const top = rangeOf(plot, shown)[1];
    cut.hidden = !shown.some((line) => line.highs.some((high) => high > top));
    if (drawnPlots.has(element)) drawPlot(element, plot);
  }

  const later = plot.lines.filter((line) => !line.is_shown && line.kind === "curve");
  if (plot.lines.length > 1 || plot.scale !== "date") legend(holder, plot.lines.filter((line) => !later.includes(line)), refresh);
  if (later.length) disclosure(holder, `${counted(later.length, "more line")} to choose from`, (details) => legend(details, later, refresh));
  holder.append(cut);
  disclosure(holder.parentElement, "Figures", (details) => figuresTable(details, plot, title));
  refresh();
}

function legend(parent, lines, refresh) {
  const list = add(parent, "div", "", "legend");
  for (const line of lines) {
    const label = add(list, "label");
    const box = Object.assign(add(label, "input"), { type: "checkbox", checked: line.is_shown });
    box.onchange = () => { line.is_shown = box.checked; refresh(); };
    const sample = {
      curve: `<path d="M0 6H26" stroke-dasharray="${DASHES[line.pattern % DASHES.length]}"/>`,
      dots: '<path d="M4 6H26" stroke-dasharray="0,8" stroke-width="4" stroke-linecap="round"/>',
      failures: '<path d="M9 2l8 8m0-8l-8 8"/>',
    }[line.kind];
    label.insertAdjacentHTML("beforeend", `<svg width="26" height="12" stroke-width="2.5" aria-hidden="true">${sample}</svg>`);
    label.lastChild.style.stroke = `var(--${line.colour})`;
    add(label, "span", line.name);
  }
}

function figuresTable(parent, plot, title) {
  const region = add(parent, "div", "", "scrolls");
  region.tabIndex = 0;
  region.setAttribute("role", "group");
  region.setAttribute("aria-label", `Figures of ${title}`);
  const isDated = plot.scale === "date";
  // Every result of a fleet includes its medians.
  const hasDots = plot.lines.some((line) => line.kind === "dots");
  const points = plot.lines.filter((line) => !hasDots || line.kind !== "curve").flatMap((line) => line.x.map((x, index) => (
    { x, text: [line.texts[index], line.tags[index]].filter(Boolean).join(", "), about: isDated ? line.remarks[index] ?? "" : line.name }
  )));
  if (isDated) points.sort((a, b) => b.x - a.x);
  const hasAbout = points.some((point) => point.about);
  const table = add(region, "table");
  const headings = add(add(table, "thead"), "tr");
  [plot.x, plot.y, ...(hasAbout ? [isDated ? "Host and notes" : "Case"] : [])].forEach((text) => { add(headings, "th", text).scope = "col"; });
  const body = add(table, "tbody");
  for (const point of points) {
    const row = add(body, "tr");
    add(row, "td", xOf(plot, point.x));
    add(row, "td", point.text);
    if (hasAbout) add(row, "td", point.about, "name");
  }
}
