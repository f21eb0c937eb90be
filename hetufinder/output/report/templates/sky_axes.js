// The map's axes: sky coordinates, interpolated from a grid, or pixels if the image has none.

const SEXAGESIMAL_STEPS = [1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600];
const EDGE_SAMPLES = 200;
const RADIAN = Math.PI / 180;

/** Return the longitude and latitude of a pixel in degrees. They are NaN off the sky. */
function skyAt(x, y) {
  const { side, lon, lat } = data.map.sky;
  const [u, v] = [x, y].map((place, axis) => ((place + 0.5) / data.map.size[axis]) * (side - 1));
  const [i, j] = [u, v].map((place) => clamp(Math.floor(place), 0, side - 2));
  const vector = [0, 0, 0]; // vectors are interpolated, since angles jump at 0h and at the poles
  for (const [di, dj] of [
    [0, 0],
    [1, 0],
    [0, 1],
    [1, 1],
  ]) {
    const node = (j + dj) * side + i + di;
    const weight = (di ? u - i : 1 + i - u) * (dj ? v - j : 1 + j - v);
    const nodeLon = (lon[node] ?? NaN) * RADIAN;
    const nodeLat = (lat[node] ?? NaN) * RADIAN;
    vector[0] += weight * Math.cos(nodeLat) * Math.cos(nodeLon);
    vector[1] += weight * Math.cos(nodeLat) * Math.sin(nodeLon);
    vector[2] += weight * Math.sin(nodeLat);
  }
  const [a, b, c] = vector;
  return [Math.atan2(b, a) / RADIAN, Math.atan2(c, Math.hypot(a, b)) / RADIAN];
}

/** Return degrees or hours as d:mm:ss, down to the place that ticks `step` apart need. */
function sexagesimalText(value, step) {
  const decimals = Math.max(0, Math.ceil(-Math.log10(step * 3600) - 1e-6));
  const seconds = Number((Math.abs(value) * 3600).toFixed(decimals));
  const fields = [
    Math.floor(seconds / 3600),
    String(Math.floor(seconds / 60) % 60).padStart(2, "0"),
  ];
  const width = decimals ? decimals + 3 : 2;
  if (step < 0.99 / 60) fields.push((seconds % 60).toFixed(decimals).padStart(width, "0"));
  return (value < 0 ? "−" : "") + fields.join(":");
}

function sexagesimalStep(most) {
  if (most >= 1) return roundDown(most);
  const seconds = most * 3600;
  return (SEXAGESIMAL_STEPS.findLast((step) => step <= seconds) ?? roundDown(seconds)) / 3600;
}

/** Return the two coordinates of the map. Each has a title, a value at any pixel, and a style. */
function mapCoordinates() {
  const sky = data.map.sky;
  const decimal = { stepBelow: roundDown, text: tickText };
  const sexagesimal = { stepBelow: sexagesimalStep, text: sexagesimalText };
  if (!sky) {
    return [
      { title: "x (px)", at: (x) => x, ...decimal },
      { title: "y (px)", at: (x, y) => y, ...decimal },
    ];
  }
  const lon = (x, y) => skyAt(x, y)[0];
  const lat = (x, y) => skyAt(x, y)[1];
  if (sky.isGalactic) {
    return [
      { title: "Galactic longitude (deg)", at: lon, period: 360, ...decimal },
      { title: "Galactic latitude (deg)", at: lat, ...decimal },
    ];
  }
  return [
    { title: "RA (h:m:s)", at: (x, y) => lon(x, y) / 15, period: 24, ...sexagesimal },
    { title: "Dec (d:m:s)", at: lat, ...sexagesimal },
  ];
}

/** Return a coordinate's values along an edge from one pixel to another, without jumps. */
function valuesAlong({ at, period }, [x0, y0], [x1, y1]) {
  let previous = NaN;
  return range(EDGE_SAMPLES + 1).map((n) => {
    let value = at(x0 + ((x1 - x0) * n) / EDGE_SAMPLES, y0 + ((y1 - y0) * n) / EDGE_SAMPLES);
    if (period && !Number.isNaN(previous))
      value -= period * Math.round((value - previous) / period);
    previous = value;
    return value;
  });
}

function spanOf(values) {
  const known = values.filter(Number.isFinite);
  return known.length ? Math.max(...known) - Math.min(...known) : 0;
}

/** Return ticks at least `gap` apart along an edge. Places and the gap are shares of its length. */
function ticksAlong(coordinate, from, to, gap) {
  const values = valuesAlong(coordinate, from, to);
  const step = coordinate.stepBelow(spanOf(values) * Math.min(2 * gap, 0.5));
  const ticks = [];
  for (const n of range(EDGE_SAMPLES)) {
    const [here, next] = [values[n], values[n + 1]];
    const count = Math.floor(Math.max(here, next) / step);
    if (!(count * step > Math.min(here, next))) continue;
    const place = (n + (count * step - here) / (next - here)) / EDGE_SAMPLES;
    if (ticks.length && place - ticks.at(-1).place < 0.8 * gap) continue;
    const period = coordinate.period;
    const value = period ? (count * step + 2 * period) % period : count * step;
    ticks.push({ place, text: coordinate.text(value, step) });
  }
  return ticks;
}

/** Draw the axes of the box on the canvas, whose pixels `pixelAt(across, down)` gives. */
function drawSkyAxes(context, { left, right, top, bottom }, pixelAt) {
  const corner = pixelAt(left, bottom);
  const rightEnd = pixelAt(right, bottom);
  const topEnd = pixelAt(left, top);
  const coordinates = mapCoordinates();
  const latitudeRate = (end, length) => spanOf(valuesAlong(coordinates[1], corner, end)) / length;
  const isTurned = latitudeRate(rightEnd, right - left) > 2 * latitudeRate(topEnd, bottom - top);
  const [across, up] = isTurned ? coordinates.toReversed() : coordinates;
  Object.assign(context, { strokeStyle: INK, lineWidth: 1 });
  let free = -Infinity; // where the last label ended
  for (const { place, text } of ticksAlong(across, corner, rightEnd, 85 / (right - left))) {
    const x = left + place * (right - left);
    drawLine(context, x, bottom, x, bottom + 4);
    const half = context.measureText(text).width / 2 + 4;
    if (x - half < free) continue;
    drawText(context, text, x, bottom + 13);
    free = x + half;
  }
  let widest = 0;
  for (const { place, text } of ticksAlong(up, corner, topEnd, 55 / (bottom - top))) {
    const y = bottom - place * (bottom - top);
    drawLine(context, left - 4, y, left, y);
    drawText(context, text, left - 6, y, "right");
    widest = Math.max(widest, context.measureText(text).width);
  }
  drawText(context, across.title, (left + right) / 2, bottom + 29);
  drawUpwardText(context, up.title, Math.max(left - widest - 18, 6), (top + bottom) / 2);
}
