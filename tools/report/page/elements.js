// Text reaches the page only as text nodes, so nothing in a report can become markup.

// `name` is a tag with classes after it, as in "div.card.bad". Empty children are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  node.append(...children.flat().filter(Boolean));
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.append(...children);
  return node;
}

function table(headings, rows) {
  const row = (tag, cells) => element("tr", cells.map((cell) => element(tag, cell === 0 ? "0" : cell)));
  return element("table", row("th", headings), rows.map((cells) => row("td", cells)));
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function duration(nanoseconds) {
  const size = Math.abs(nanoseconds);
  if (size >= 1e9) return `${(nanoseconds / 1e9).toFixed(2)} s`;
  if (size >= 1e6) return `${(nanoseconds / 1e6).toFixed(2)} ms`;
  return `${(nanoseconds / 1e3).toFixed(1)} µs`;
}

function nameOf(who) {
  return [who.program, who.rank ? `rank ${who.rank}` : who.process && `process ${who.process}`,
    who.host && `on ${who.host}`, who.qp && `QP ${who.qp}`].filter(Boolean).join(", ");
}

