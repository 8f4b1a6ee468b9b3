// A line chart in Plotly's terms.
const DASHES = ["", "6,3", "2,3", "9,3,2,3", "12,5"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up"];
const MOST_MARKERS = 120;

function hue(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

// Plotly reads tags in its labels, and does not wrap them.
function plainLabel(text) {
  const escaped = (part) => part.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return (text.match(/.{1,40}(?:\s|$)|.{1,40}/g) ?? []).map(escaped).join("<br>");
}

function xOf(plot, x) {
  return plot.scale === "date" ? new Date(1000 * x).toISOString().slice(0, 19).replace("T", " ") : x;
}

// It follows the values, whatever their intervals. A history is about changes, so it need not start at zero.
function rangeOf(plot, lines) {
  const values = lines.flatMap((line) => line.y);
  if (!values.length) return [0, 1];
  const least = values.reduce((a, b) => Math.min(a, b));
  const most = values.reduce((a, b) => Math.max(a, b));
  if (plot.scale !== "date") return [Math.min(0, 1.1 * least), Math.max(0, 1.25 * most) || 1];
  const margin = Math.max(0.2 * (most - least), 0.05 * most);
  return [Math.max(0, least - margin), most + margin];
}

function tracesOf(plot, line, top) {
  const color = hue(line.colour);
  const x = line.x.map((each) => xOf(plot, each));
  const place = (index) => (plot.scale === "date" ? x[index] : `${plot.x}: ${x[index]}`);
  const trace = {
    x,
    y: line.y,
    hoverinfo: "text",
    hovertext: line.texts.map((text, index) => [text, line.name, place(index), line.remarks[index]].filter(Boolean).map(plainLabel).join("<br>")),
    mode: line.kind !== "curve" ? "markers" : x.length > MOST_MARKERS ? "lines" : "lines+markers",
    line: { color, width: plot.scale === "date" ? 1.3 : 2, dash: DASHES[line.pattern % DASHES.length].replace(/\d+/g, "$&px") || "solid" },
    marker: { color, size: x.length > 20 ? 4 : 7, symbol: SYMBOLS[line.pattern % SYMBOLS.length] },
  };
  if (line.kind === "failures") Object.assign(trace.marker, { symbol: "x", size: 11, line: { color: hue("card"), width: 1 } });
  if (line.highs.length) {
    const array = line.highs.map((high, index) => high && Math.min(high, 2 * top) - line.y[index]);
    const arrayminus = line.lows.map((low, index) => low && line.y[index] - low);
    trace.error_y = { array, arrayminus, color: `${color}70`, thickness: 1.2, width: 3 };
  }
  if (line.tags.length) Object.assign(trace, { mode: "lines+markers+text", text: line.tags, textposition: "top left" });
  const ideal = { x, y: line.ideal, mode: "lines", hoverinfo: "skip", opacity: 0.4, line: { color, width: 1, dash: "dot" } };
  return line.ideal.length ? [ideal, trace] : [trace];
}

function changeMarks(plot) {
  const shapes = [];
  const annotations = [];
  plot.levels.forEach((level, index) => {
    const [x0, x1] = [xOf(plot, level.start), xOf(plot, level.end)];
    shapes.push({ type: "line", x0, x1, y0: level.rate, y1: level.rate, line: { color: hue("ink"), width: 1.5 } });
    // Just past the level's end at a change, where the points have moved away.
    const side = index ? { x: x0, xanchor: "right", xshift: -5 } : { x: x1, xanchor: "left", xshift: 5 };
    annotations.push({ ...side, text: level.text, y: level.rate, bgcolor: `${hue("card")}d9`, showarrow: false });
    if (level.change) {
      const color = hue(level.is_slower ? "bad" : "good");
      shapes.push({ type: "line", x0, x1: x0, yref: "paper", y0: 0, y1: 1, line: { color, width: 1.5, dash: "4px,3px" } });
      annotations.push({ text: `<b>${level.change}</b>`, x: x0, y: 1, yref: "paper", yanchor: "bottom", font: { color }, showarrow: false });
    }
  });
  return { shapes, annotations };
}

function drawPlot(element, plot) {
  const lines = plot.lines.filter((line) => line.is_shown);
  const range = rangeOf(plot, lines);
  const axis = { gridcolor: hue("rule"), zerolinecolor: hue("rule"), automargin: true, fixedrange: true };
  const title = plot.scale === "date" ? {} : { text: plot.x, standoff: 6 };
  const layout = {
    font: { family: "system-ui, sans-serif", size: 12, color: hue("ink") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 6, r: 12, t: plot.levels.length ? 22 : 8, b: 6 },
    xaxis: { ...axis, title, type: plot.scale, ...(plot.ticks.length && { tickvals: plot.ticks, ticktext: plot.ticks.map(String) }) },
    yaxis: { ...axis, range, exponentformat: "none", separatethousands: true },
    showlegend: false,
    hoverlabel: { align: "left", bgcolor: hue("card"), bordercolor: hue("edge"), font: { color: hue("ink") } },
    ...changeMarks(plot),
  };
  // Each of a fleet's results lies beneath the line of their medians.
  const ordered = [...lines].sort((a, b) => (b.kind === "dots") - (a.kind === "dots"));
  Plotly.react(element, ordered.flatMap((line) => tracesOf(plot, line, range[1])), layout, { displayModeBar: false, responsive: true });
}
