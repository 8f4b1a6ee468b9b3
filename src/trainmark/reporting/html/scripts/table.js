const FIRST_ROWS = 100;
const MORE_ROWS = 500;

function commandBox(parent, command) {
  const code = add(parent, "code", command);
  const button = add(parent, "button", "Copy the command");
  button.setAttribute("aria-live", "polite");
  button.onblur = () => { button.textContent = "Copy the command"; };
  button.onclick = () => {
    // Unlike navigator.clipboard, this also works from a server without TLS.
    getSelection().selectAllChildren(code);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
  };
}

function caseCell(cell, row, text, where) {
  const details = disclosure(cell, "", () => {
    row.notes.forEach((note) => add(details, "p", note, "reason"));
    if (row.facts.length) add(details, "p", row.facts.join(", "), "quiet");
    if (row.command) commandBox(details, row.command);
  });
  const summary = details.firstChild;
  add(summary, "i", "", "swatch").style.color = `var(--${row.colour})`;
  add(summary, "b", row.model);
  summary.append(text.slice(row.model.length));
  if (row.status === "ok" && row.notes.length) add(summary, "span", " (has a warning)", "alarm");
  add(summary, "span", where, "where quiet");
}

function showTable(section, { columns, rows }) {
  const filter = section.querySelector("input");
  const more = document.getElementById("more");
  const body = section.querySelector("tbody");
  const cellsOf = (kinds, index) => columns.filter((column) => kinds.includes(column.kind)).map((column) => column.cells[index]).filter(Boolean);
  const order = rows.map((_, index) => index);
  let limit = FIRST_ROWS;
  let finder;

  function phrasesOf(row, index) {
    const states = [row.status, row.is_failed && "failed", row.status === "ok" && row.notes.length && "warning"];
    return [...states.filter(Boolean), ...cellsOf(["case", "place", "text"], index), ...row.terms, ...row.facts];
  }

  function fill(cell, index, column) {
    const row = rows[index];
    const text = column.cells[index] ?? "";
    if (column.kind === "case") caseCell(cell, row, text, cellsOf(["place"], index).join(" · "));
    else if (column.kind === "figure" && text === row.status) add(cell, "span", text, row.is_failed ? "alarm" : "quiet");
    else add(cell, "span", text);
  }

  function refresh() {
    if (filter.value) finder ??= rowFinder(rows.map(phrasesOf), rows.map((row) => row.notes));
    const matching = filter.value ? order.filter(finder(filter.value)) : order;
    body.replaceChildren();
    for (const index of matching.slice(0, limit)) {
      const line = add(body, "tr");
      columns.forEach((column) => fill(add(line, "td", "", column.kind), index, column));
    }
    document.getElementById("count").textContent = `${matching.length.toLocaleString("en")} of ${counted(rows.length, "result")}`;
    more.hidden = matching.length <= limit;
    more.textContent = `Show more (${counted(matching.length - limit, "row")} left)`;
  }

  function sortBy(column, heading) {
    const before = heading.getAttribute("aria-sort");
    const falling = before ? before === "ascending" : column.descending;
    section.querySelectorAll("th").forEach((each) => each.removeAttribute("aria-sort"));
    heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
    const keys = column.values ?? column.cells;
    const compare = column.values ? (a, b) => a - b : new Intl.Collator("en", { numeric: true }).compare;
    order.sort((a, b) => (keys[a] === null) - (keys[b] === null) || (falling ? -1 : 1) * compare(keys[a], keys[b]));
    refresh();
  }

  for (const column of columns) {
    const heading = add(section.querySelector("thead tr"), "th", "", column.kind);
    heading.scope = "col";
    heading.classList.toggle("rate", column.heading.endsWith("/s"));
    add(heading, "button", column.heading).onclick = () => sortBy(column, heading);
  }
  filter.oninput = () => { limit = FIRST_ROWS; refresh(); };
  more.onclick = () => {
    limit += MORE_ROWS;
    refresh();
    body.rows[limit - MORE_ROWS].querySelector("summary").focus();
  };
  refresh();
}
