// An interval from two repeats can be a hundred times its value, and must not flatten the bars.
const ROOM_FOR_INTERVALS = 1.3;

function showBars(holder, { bars, noun, most, are_shares: areShares }) {
  const rows = bars.map(([name, value, text, low, high, remark, colour]) => ({ name, value, text, low, high, remark, colour }));
  const largest = (read) => rows.reduce((found, row) => Math.max(found, read(row)), 0);
  const longest = largest((row) => row.value);
  const end = areShares ? Math.max(1, longest) : Math.min(largest((row) => row.high ?? row.value), ROOM_FOR_INTERVALS * longest);
  const percent = (value) => `${100 * Math.min(1, Math.max(0, value / end))}%`;

  function list(parent, some) {
    const items = add(parent, "ol", "", "bars");
    for (const row of some) {
      const item = add(items, "li");
      const words = add(item, "span");
      add(words, "b", row.text);
      words.append(` ${row.name} `);
      add(item, "small", row.remark, row.colour === "bad" ? "alarm" : "");
      const track = add(item, "div", "", areShares ? "track whole" : "track");
      Object.assign(add(track, "span", "", "fill").style, { width: percent(row.value), color: `var(--${row.colour})` });
      if (row.high !== null) {
        const whisker = add(track, "span", "", row.high > end ? "whisker cut" : "whisker");
        Object.assign(whisker.style, { left: percent(row.low), right: percent(end - row.high) });
      }
    }
  }

  list(holder, rows.slice(0, most));
  if (rows.length > most) disclosure(holder, counted(rows.length - most, `more ${noun}`), (details) => list(details, rows.slice(most)));
  if (rows.some((row) => row.high > end)) add(holder, "p", "An interval that ends in an arrow is cut short.", "quiet");
}
