// A queue's depth over time. All charts share one time axis.

function drawDepth(series, start, end, moment) {
  const x = (time) => (1000 * (time - start)) / Math.max(end - start, 1);
  const y = (depth) => 100 - (100 * depth) / Math.max(series.peak, 1);
  const chart = shape("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none", role: "img",
    "aria-label": `depth over time, at most ${series.peak}` });

  let outline = "";
  const closeStretch = (time) => {
    chart.append(shape("path", { class: "area", d: `${outline}H${x(time)}V100Z` }),
      shape("path", { class: "edge", d: `${outline}H${x(time)}` }));
    outline = "";
  };
  series.samples.forEach((sample, index) => {
    if (sample.after_gap && index > 0) {
      const from = series.samples[index - 1].time_ns;
      closeStretch(from);
      chart.append(shape("rect",
        { class: "lost", x: x(from), width: x(sample.time_ns) - x(from), y: 0, height: 100 },
        shape("title", {}, "events left out")));
    }
    outline += outline ? `H${x(sample.time_ns)}` : `M${x(sample.time_ns)},100`;
    outline += `V${y(sample.low)}V${y(sample.high)}V${y(sample.last)}`;
  });
  if (outline) closeStretch(end);
  if (moment >= start && moment <= end) {
    chart.append(shape("line", { class: "moment", x1: x(moment), x2: x(moment), y1: 0, y2: 100 },
      shape("title", {}, "the first failure")));
  }
  return element("div.card.chart",
    element("div.spread", element("b", `${nameOf(series.who)}: ${series.queue} queue`),
      element("span.faint", `peak ${series.peak}`)),
    chart,
    element("div.spread.faint", element("span", duration(start)), element("span", duration(end))));
}

function drawDepths(report) {
  if (!report.depths.length) return [];
  const times = report.depths.flatMap((series) => series.samples.map((sample) => sample.time_ns));
  const [start, end] = [Math.min(...times), Math.max(...times)];
  const moment = report.ladders[0]?.rungs.find((rung) => rung.kind === "remark")?.time_ns;
  return [element("div.charts", report.depths.map((series) => drawDepth(series, start, end, moment)))];
}

