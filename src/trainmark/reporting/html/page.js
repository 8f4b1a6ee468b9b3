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
  const { columns, rows } = JSON.parse(document.getElementById("table").textContent);
  const alignment = (column) => (column.kind === "figure" ? "figure" : "");
  const filter = section.querySelector("input");
  const more = document.getElementById("more");
  let limit = PAGE;

  function fill(cell, row, column) {
    const text = column.cells[row.index] ?? "";
    if (column.kind === "details") {
      const details = add(cell, "details");
      cell.className = "wide";
      add(details, "summary", text + (row.status === "ok" && row.notes.length ? " ⚠" : ""));
      row.notes.forEach((note) => add(details, "p", note, "reason"));
      if (row.command) add(details, "code", row.command);
    } else if (column.kind === "figure" && text === row.status) {
      add(cell, "span", text, row.status === "unsupported" ? "quiet" : "bad");
    } else {
      if (column.kind === "swatch") add(cell, "i").style.background = row.colour;
      cell.append(text);
    }
  }

  function refresh() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const matching = rows.filter((row) => words.every((word) => row.words.includes(word)));
    const body = section.querySelector("tbody");
    body.replaceChildren();
    for (const row of matching.slice(0, limit)) {
      const line = add(body, "tr");
      columns.forEach((column) => fill(add(line, "td", "", alignment(column)), row, column));
    }
    document.getElementById("count").textContent = `${figure(matching.length)} of ${figure(rows.length)}`;
    more.hidden = matching.length <= limit;
  }

  function sortBy(column, heading) {
    const before = heading.getAttribute("aria-sort");
    const falling = before ? before === "ascending" : column.descending;
    section.querySelectorAll("th").forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
    const keys = column.values ?? column.cells;
    const order = (a, b) => (a === null) - (b === null) || (falling ? -1 : 1) * ((a > b) - (a < b));
    rows.sort((a, b) => order(keys[a.index], keys[b.index]));
    refresh();
  }

  const texts = columns.filter((column) => column.kind !== "figure");
  rows.forEach((row, index) => {
    row.index = index;
    row.words = [row.status, ...texts.map((column) => column.cells[index])].join(" ").toLowerCase();
  });
  for (const column of columns) {
    const heading = add(section.querySelector("thead tr"), "th", "", alignment(column));
    add(heading, "button", column.heading).onclick = () => sortBy(column, heading);
  }
  filter.oninput = refresh;
  more.onclick = () => { limit += 5 * PAGE; refresh(); };
  refresh();
}

document.querySelectorAll("#results").forEach(showTable);
