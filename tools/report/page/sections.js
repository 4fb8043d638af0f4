// The page, from top to bottom.

const MOST_ROWS = 200;
const VERDICTS = {
  "passed": "Passed",
  "failed": "Failed",
  "crashed": "Crashed",
  "timed-out": "Timed out",
  "check-failed": "The command passed, but a check did not",
};

function placeOf(frame) {
  const place = frame.line ? `${frame.file}:${frame.line}` : `${frame.module}+0x${frame.offset.toString(16)}`;
  return frame.function ? `${frame.function}  ${place}` : place;
}

function stackLines(stack, firstWord = "at") {
  return stack.map((frame, index) => `${index ? "by" : firstWord} ${placeOf(frame)}`);
}

function drawVerdict(report) {
  const facts = [`exit status ${report.status}`, duration(report.duration_ns),
    counted(report.events_total, "event"), `${report.schedule} schedule`];
  return element(`header.card.toned.${report.verdict === "passed" ? "good" : "bad"}`,
    element("h1", VERDICTS[report.verdict] ?? report.verdict),
    report.cause && element("p.cause", element("b", "First cause: "), report.cause),
    report.problems.filter((problem) => problem !== report.cause).map((problem) => element("p", problem)),
    element("pre", `$ ${report.repeat || report.command}`),
    element("p.faint", facts.join(" · ")));
}

function drawRemark(remark) {
  const serious = !remark.suppressed && ["finding", "failure"].includes(remark.kind);
  const facts = [nameOf(remark.who), `at ${duration(remark.time_ns)}`,
    remark.count > 1 && counted(remark.count, "time"), remark.injected && "injected by a rule",
    remark.kind === "note" && "a note: it does not fail the run", remark.suppressed && "suppressed",
    remark.went_on && "the program went on", remark.bug];
  const places = [
    ...stackLines(remark.stack),
    ...remark.related.flatMap((place) => stackLines([place.frame, ...(place.callers ?? [])], place.label)),
  ];
  return element(`article.card.toned.${serious ? "bad" : "mild"}`,
    element("span.tag", remark.id || remark.kind), remark.text,
    element("p.faint", facts.filter(Boolean).join(" · ")),
    places.length && element("pre", places.join("\n")),
    remark.fix && element("p.fix", element("b", "Fix: "), remark.fix));
}

// Past the first few, remarks are folded away so that the ladders stay near the top.
function drawRemarks(remarks) {
  const cards = remarks.map(drawRemark);
  if (cards.length <= 4) return cards;
  return [...cards.slice(0, 3),
    element("details.card", element("summary", `${cards.length - 3} more`), cards.slice(3))];
}

function drawStack(tone, title, facts, stack) {
  return element(`article.card.toned.${tone}`, title, element("p.faint", facts.filter(Boolean).join(" · ")),
    stack.length && element("pre", stackLines(stack).join("\n")));
}

function drawEndings(endings) {
  const crashes = endings.filter((ending) => ending.how === "crashed").slice(0, MOST_ROWS).map((crash) =>
    drawStack(crash.suppressed ? "mild" : "bad", [element("span.tag", crash.signal), nameOf(crash.who)],
      [`pid ${crash.pid}`, crash.thread && `thread ${crash.thread}`, `at ${duration(crash.time_ns)}`,
        crash.bug, crash.suppressed && "suppressed"], crash.stack ?? []));
  const rows = endings.slice(0, MOST_ROWS).map((ending) =>
    [nameOf(ending.who), ending.pid, ending.how, ending.signal ?? (ending.how === "exited" ? ending.status : "")]);
  return rows.length ? [...crashes, element("div.card", table(["process", "pid", "end", "status"], rows))] : [];
}

function drawThreads(groups) {
  return groups.map((group, index) => drawStack(index ? "mild" : "bad",
    `${group.processes.map(nameOf).join("; ")}: ${group.thread || "the main thread"} ${group.activity}`,
    [`pid ${group.pid}`, group.count > 1 && counted(group.count, "thread")], group.stack));
}

function drawFaults(report) {
  if (!report.rules.length) return [];
  const rules = report.rules.slice(0, MOST_ROWS).map((rule) =>
    [rule.id, element("code", rule.text), rule.matched, rule.fired]);
  const decisions = report.decisions.slice(0, MOST_ROWS).map((decision) =>
    [decision.process, decision.qp, decision.rule, decision.match, decision.action]);
  return [
    element("div.card", table(["rule", "", "matched", "fired"], rules)),
    decisions.length && element("details.card",
      element("summary", counted(report.decisions.length, "decision")),
      table(["process", "QP", "rule", "on match", "action"], decisions)),
  ];
}

function omissions(report) {
  const cut = [[report.rules, "rules"], [report.decisions, "fault decisions"], [report.endings ?? [], "processes"]]
    .filter(([rows]) => rows.length > MOST_ROWS)
    .map(([rows, name]) => `This page shows ${MOST_ROWS} of the ${rows.length} ${name} in the JSON report.`);
  return [...report.left_out, ...cut];
}

function section(title, parts) {
  return parts.length ? element("section", element("h2", title), parts) : "";
}

function drawReport(report) {
  document.title = `${VERDICTS[report.verdict] ?? report.verdict}: ${report.command}`;
  const lines = (texts, tag) => texts.length ? [element("div.card", texts.map((text) => element(tag, text)))] : [];
  document.querySelector("main").append(
    drawVerdict(report),
    section("Findings", drawRemarks(report.findings)),
    section("Explanations", drawRemarks(report.explanations)),
    section("How each process ended", drawEndings(report.endings ?? [])),
    section("When time was up", [...drawThreads(report.hang?.threads ?? []), ...lines(report.waits, "pre")]),
    section("Hosts and links", drawCluster(report.hosts ?? [])),
    section("What happened", report.ladders.map(drawLadder)),
    section("Queue depths", drawDepths(report)),
    section("Faults", drawFaults(report)),
    section("Left out", lines(omissions(report), "p")),
    element("p.faint", `shadowverbs ${report.release}`));
}

drawReport(JSON.parse(document.getElementById("data").textContent));
