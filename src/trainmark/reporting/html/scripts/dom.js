// Users' text only ever enters the page as a node's text.
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

// Its content is made when it first opens, since there may be thousands of rows.
function disclosure(parent, summary, fill) {
  const details = add(parent, "details");
  add(details, "summary", summary);
  details.addEventListener("toggle", () => fill(details), { once: true });
  return details;
}
