// The two sides of a connection, with time running down the page.

const WIRE_KINDS = ["request", "response", "dropped", "cm"];
const PROGRAM_KINDS = ["post-send", "post-receive", "retired", "completion", "arm", "cm-event"];

function drawRung(rung, zero) {
  const text = rung.repeats ? `${rung.text} (and ${counted(rung.repeats, "more time")})` : rung.text;
  const wire = element("div.wire");
  const row = element("div.rung", element("div.time", duration(rung.time_ns - zero)), wire);
  if (rung.kind === "remark" || rung.kind === "gap") {
    row.append(element(`div.banner.${rung.kind}`, text));
    return row;
  }
  const marks = `${rung.side ? "far" : "near"}.${rung.kind}${rung.failed ? ".failed" : ""}`;
  if (WIRE_KINDS.includes(rung.kind)) {
    wire.append(element(`div.arrow.${marks}`, text));
  } else {
    row.append(element(`div.${PROGRAM_KINDS.includes(rung.kind) ? "program" : "device"}.${marks}`, text));
  }
  return row;
}

function ladderHeadings(sides) {
  const names = [0, 1].map((side) => {
    const name = element("div.side", sides[side] ? nameOf(sides[side]) : "no peer seen");
    name.style.gridColumn = side ? "5 / 7" : "2 / 4";
    return name;
  });
  const lanes = ["", "program", "device", "wire", "device", "program"];
  return [
    element("div.rung.heading", names),
    element("div.rung.heading", lanes.map((lane) => element("div", lane))),
  ];
}

function drawLadder(ladder, index) {
  // Times count from the failure, or from the last event if there is none.
  const focus = ladder.rungs.find((rung) => rung.kind === "remark") ?? ladder.rungs.at(-1);
  const rungs = ladder.rungs.map((rung) => drawRung(rung, focus.time_ns));
  const card = element("details.card", element("summary", ladder.title),
    element("div.scroll", element("div.ladder", ladderHeadings(ladder.sides), rungs)));
  card.open = index === 0;
  return card;
}

