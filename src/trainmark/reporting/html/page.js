"use strict";

function drawChart(element) {
  const chart = JSON.parse(element.nextElementSibling.textContent);
  const theme = getComputedStyle(document.documentElement);
  const ink = theme.getPropertyValue("--ink").trim();
  const rule = theme.getPropertyValue("--rule").trim();
  const axis = (text) => ({ title: { text, standoff: 6 }, gridcolor: rule, zerolinecolor: rule, automargin: true, fixedrange: true });
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: ink },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 6, r: 12, t: 6, b: 6 },
    xaxis: axis(chart.x),
    yaxis: { ...axis(chart.y), rangemode: "tozero" },
    showlegend: !chart.rows,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hoverlabel: { namelength: -1 },
  };
  if (chart.x_values.length) {
    Object.assign(layout.xaxis, { tickvals: chart.x_values, type: chart.section === "Scaling" ? "linear" : "log" });
  }
  if (chart.rows) {
    // Names stand above their bars, where a phone has room for them.
    const bars = chart.traces[0];
    Object.assign(bars, { width: 0.4, hovertemplate: "%{customdata}: %{x}<extra></extra>" });
    bars.error_x.color = ink;
    layout.xaxis.range = [0, 1.04 * Math.max(...bars.x.map((x, row) => x + Math.min(x, bars.error_x.array[row])))];
    layout.yaxis = { visible: false, range: [chart.rows - 0.6, -0.8], fixedrange: true };
    layout.annotations = bars.customdata.map((name, row) => ({
      text: `<b>${figure(bars.x[row])}</b>  ${name}`,
      x: 0, y: row - 0.44, xanchor: "left", showarrow: false, borderpad: 0,
    }));
  }
  Plotly.newPlot(element, chart.traces, layout, { displayModeBar: false, responsive: true });
}

function figure(value) {
  if (value === null) return "";
  return value.toLocaleString("en", value >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

// A large report opens at once, since a chart is drawn only as it comes near.
const nearing = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    nearing.unobserve(target);
    drawChart(target);
  }
}, { rootMargin: "1500px" });
document.querySelectorAll(".chart").forEach((element) => nearing.observe(element));

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function showTable(section) {
  const PAGE = 100;
  const FIGURES = new Set(["rate", "interval", "step", "first", "peak", "memory", "watts"]);
  const rows = JSON.parse(document.getElementById("rows").textContent);
  const columns = Object.entries({
    model: "Model", framework: "Framework", options: "Options, notes and command", rate: "Samples/s",
    interval: "95% interval", step: "Step, ms", first: "1st step, s", peak: "% of peak",
    memory: "MiB", watts: "Watts",
    host: "Host", label: "Label", date: "UTC",
  }).filter(([key]) => key === "rate" || rows.some((row) => row[key]));
  const filter = section.querySelector("input");
  const more = document.getElementById("more");
  let limit = PAGE;

  function fill(cell, row, key) {
    if (key === "options") {
      const details = add(cell, "details");
      cell.className = "wide";
      add(details, "summary", row.options + (row.rate && row.notes.length ? " ⚠" : ""));
      row.notes.forEach((note) => add(details, "p", note, "reason"));
      if (row.command) add(details, "code", row.command);
    } else if (key === "rate" && row.rate === null) {
      add(cell, "span", row.status, row.status === "unsupported" ? "quiet" : "bad");
    } else {
      if (key === "framework") add(cell, "i").style.background = row.colour;
      cell.append(typeof row[key] === "number" ? figure(row[key]) : row[key] ?? "");
    }
  }

  function refresh() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = rows.filter((row) => words.every((word) => row.words.includes(word)));
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const row of matching.slice(0, limit)) {
      const line = add(body, "tr");
      columns.forEach(([key]) => fill(add(line, "td", "", FIGURES.has(key) ? "figure" : ""), row, key));
    }
    document.getElementById("count").textContent = `${figure(matching.length)} of ${figure(rows.length)}`;
    more.hidden = matching.length <= limit;
  }

  function sortBy(key, heading) {
    const before = heading.getAttribute("aria-sort");
    const falling = before ? before === "ascending" : FIGURES.has(key);
    section.querySelectorAll("th").forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
    const field = key === "interval" ? "rate" : key;
    rows.sort(({ [field]: a }, { [field]: b }) =>
      (a === null) - (b === null) || (falling ? -1 : 1) * ((a > b) - (a < b)));
    refresh();
  }

  for (const row of rows) {
    row.words = [row.model, row.framework, row.options, row.status, row.host, row.label, row.date].join(" ").toLowerCase();
  }
  for (const [key, title] of columns) {
    const heading = add(section.querySelector("thead tr"), "th", "", FIGURES.has(key) ? "figure" : "");
    add(heading, "button", title).onclick = () => sortBy(key, heading);
  }
  filter.oninput = refresh;
  more.onclick = () => { limit += 5 * PAGE; refresh(); };
  refresh();
}

document.querySelectorAll("#results").forEach(showTable);
