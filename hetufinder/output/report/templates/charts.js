// Scatter plots and bar charts, drawn at the size at which they are shown.

const CHART_MARGIN = { left: 58, right: 12, top: 8, bottom: 38 };
const SERIES_COLOURS = ["#3b76b3", "#d1495b"];

/** Return the ticks of an axis, from ends that are logarithms if the axis is logarithmic. */
function chartTicks(low, high, isLog) {
  if (isLog && high - low > 0.8) {
    const decades = range(Math.ceil(high) - Math.floor(low) + 1).map((n) => Math.floor(low) + n);
    const factors = high - low > 2.2 ? [1] : [1, 2, 5];
    const ticks = decades.flatMap((power) => factors.map((factor) => factor * 10 ** power));
    return ticks.filter((tick) => tick >= 10 ** low && tick <= 10 ** high);
  }
  const [first, last] = isLog ? [10 ** low, 10 ** high] : [low, high];
  const step = roundDown((last - first) / 2.5);
  const ticks = range(8).map((n) => (Math.ceil(first / step) + n) * step);
  return ticks.filter((tick) => tick <= last);
}

/** Return an axis's ticks, and the function that places a value between two ends on the canvas. */
function chartScale({ values, isLog, guide, isReversed }, start, end) {
  const stretch = (value) => (value === null ? NaN : isLog ? Math.log10(value) : value);
  const known = [...values, guide ?? null].map(stretch).filter(Number.isFinite);
  const least = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  const most = known.reduce((a, b) => Math.max(a, b), known[0] ?? 1);
  const pad = 0.05 * (most - least) || 0.1;
  const low = least - pad;
  const high = most + pad;
  const [from, to] = isReversed ? [end, start] : [start, end];
  const place = (value) => from + ((stretch(value) - low) / (high - low)) * (to - from);
  return { place, ticks: chartTicks(low, high, isLog) };
}

/** Draw a chart's frame, titles and vertical scale. Return the frame with that scale. */
function drawChartFrame(canvas, xTitle, yAxis) {
  const { context, width, height } = contextOf(canvas);
  const { left, top } = CHART_MARGIN;
  const right = width - CHART_MARGIN.right;
  const bottom = height - CHART_MARGIN.bottom;
  const y = chartScale(yAxis, bottom, top);
  context.strokeStyle = "#e6e9ed";
  for (const tick of y.ticks.filter(yAxis.hasTick ?? (() => true))) {
    drawLine(context, left, y.place(tick), right, y.place(tick));
    drawText(context, tickText(tick), left - 5, y.place(tick), "right");
  }
  context.strokeStyle = "#8793a0";
  context.strokeRect(left, top, right - left, bottom - top);
  drawText(context, xTitle, (left + right) / 2, height - 8);
  drawUpwardText(context, yAxis.title, 7, (top + bottom) / 2);
  return { context, left, right, top, bottom, y };
}

function drawBars(canvas, { xTitle, bins, series }) {
  const values = [0.7, 2, ...series.flatMap((one) => one.counts)];
  const yAxis = { title: "Number", values, isLog: true, hasTick: Number.isInteger };
  const { context, left, right, bottom, y } = drawChartFrame(canvas, xTitle, yAxis);
  const binWidth = (right - left) / bins.length;
  const barWidth = (0.86 * binWidth) / series.length;
  const widest = Math.max(...bins.map((bin) => context.measureText(bin).width));
  bins.forEach((bin, n) => {
    if (n % Math.ceil((widest + 6) / binWidth) === 0) {
      drawText(context, bin, left + (n + 0.5) * binWidth, bottom + 11);
    }
    series.forEach(({ counts }, k) => {
      if (!counts[n]) return;
      const x = left + (n + 0.07) * binWidth + k * barWidth;
      context.fillStyle = SERIES_COLOURS[k];
      context.fillRect(x, y.place(counts[n]), barWidth, bottom - y.place(counts[n]));
    });
  });
}

/** Draw a chart's points. Those that are rows follow the table's search, and select on a click. */
function drawScatter(canvas, chart, table) {
  const { context, left, right, top, bottom, y } = drawChartFrame(canvas, chart.x.title, chart.y);
  const x = chartScale(chart.x, left, right);
  for (const tick of x.ticks) {
    drawLine(context, x.place(tick), bottom, x.place(tick), bottom + 4);
    drawText(context, tickText(tick), x.place(tick), bottom + 12);
  }
  drawLine(context, left, y.place(chart.y.guide), right, y.place(chart.y.guide));
  drawLine(context, x.place(chart.x.guide), top, x.place(chart.x.guide), bottom);

  const rows = chart.ofRows ? table.rows : range(chart.x.values.length);
  const placeOf = (row) => [x.place(chart.x.values[row]), y.place(chart.y.values[row])];
  const isCrowded = rows.length > 3000;
  context.strokeStyle = "#0008";
  context.lineWidth = 0.6;
  for (const row of rows.toReversed()) {
    const [across, up] = placeOf(row);
    context.fillStyle = chart.ofRows ? data.colours[table.values.label[row]] : SERIES_COLOURS[0];
    if (isCrowded) {
      context.fillRect(across - 1, up - 1, 2, 2);
      continue;
    }
    context.beginPath();
    context.arc(across, up, 3, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }
  if (!chart.ofRows) return;
  canvas.onclick = (click) => {
    const row = nearestRow(rows, placeOf, click);
    if (row === null) return;
    table.select(row);
    table.root.scrollIntoView({ block: "nearest" });
  };
}

function chartLegend(chart, table) {
  if (chart.ofRows) return [...new Set(table.values.label)].sort().map(labelled);
  return (chart.series ?? []).map(({ name, counts }, k) => {
    const total = counts.reduce((a, b) => a + b, 0).toLocaleString("en");
    return element("span", {}, swatch(SERIES_COLOURS[k]), `${name}: ${total}`);
  });
}

function showCharts(table) {
  document.getElementById("statistics").hidden = !data.charts.length;
  for (const chart of data.charts) {
    const canvas = element("canvas", { role: "img", ariaLabel: chart.title });
    const legend = element("p", { className: "legend" }, ...chartLegend(chart, table));
    const caption = element("figcaption", {}, chart.caption);
    const figure = element("figure", {}, element("h3", {}, chart.title), canvas, legend, caption);
    document.getElementById("charts").append(figure);
    const draw = () => (chart.kind === "bars" ? drawBars : drawScatter)(canvas, chart, table);
    drawWhenSized(canvas, draw);
    if (chart.ofRows) table.addEventListener("filter", draw);
  }
}
