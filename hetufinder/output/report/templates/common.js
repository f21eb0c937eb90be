// What every page uses: its data, and helpers for elements, numbers and canvases.

const data = JSON.parse(document.getElementById("data").textContent);
const INK = "#1c2530";
const FONT = "12px system-ui, sans-serif";
const BLANK_TEXT = "–";

/** Return a new element. Strings among its children stay text, whatever they hold. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function range(count) {
  return Array.from({ length: count }, (_, n) => n);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/** Return a number to some significant digits, with no exponent unless it is tiny. */
function numberText(value, digits = 3) {
  if (value === null) return BLANK_TEXT;
  if (value === 0 || Math.abs(value) >= 10 ** (digits - 1)) return value.toFixed(0);
  return Math.abs(value) < 1e-4 ? value.toExponential(1) : value.toPrecision(digits);
}

/** Return a round number as briefly as it can be written. */
function tickText(value) {
  return String(Number(value.toPrecision(10)));
}

function degreesText(value) {
  return value === null ? BLANK_TEXT : value.toFixed(data.decimals);
}

/** Return the greatest of 1, 2 and 5 times a power of ten that is not above a value. */
function roundDown(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((factor) => factor * power <= value) ?? 1);
}

function swatch(colour) {
  return element("span", { className: "swatch", style: `background: ${colour}` });
}

function labelled(label) {
  return element("span", {}, swatch(data.colours[label]), label);
}

/** Return a canvas's cleared context, which draws in CSS pixels at the screen's resolution. */
function contextOf(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = FONT;
  return { context, width, height };
}

/** Call `draw` when a canvas first has a size, and whenever that changes. */
function drawWhenSized(canvas, draw) {
  const observer = new ResizeObserver(() => {
    if (!canvas.isConnected) observer.disconnect();
    else if (canvas.clientWidth) draw();
  });
  observer.observe(canvas);
}

function drawLine(context, x0, y0, x1, y1) {
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.stroke();
}

function drawText(context, text, x, y, align = "center", baseline = "middle") {
  Object.assign(context, { fillStyle: INK, textAlign: align, textBaseline: baseline });
  context.fillText(text, x, y);
}

function drawUpwardText(context, text, x, y) {
  context.save();
  context.translate(x, y);
  context.rotate(-Math.PI / 2);
  drawText(context, text, 0, 0);
  context.restore();
}

/** Return the one of `rows` whose place on a canvas is nearest to a click, if any is near. */
function nearestRow(rows, placeOf, click) {
  let nearest = null;
  let least = 20;
  for (const row of rows) {
    const [x, y] = placeOf(row);
    const distance = Math.hypot(x - click.offsetX, y - click.offsetY);
    if (distance < least) {
      nearest = row;
      least = distance;
    }
  }
  return nearest;
}

/** Return a small table. Each row is a list of the contents of its cells. */
function plainTable(name, titles, rows) {
  const cells = (tag, contents) => contents.map((one) => element(tag, {}, one));
  const head = element("thead", {}, element("tr", {}, ...cells("th", titles)));
  const body = element("tbody", {}, ...rows.map((row) => element("tr", {}, ...cells("td", row))));
  return element(
    "div",
    { className: "scrolls" },
    element("table", { ariaLabel: name }, head, body),
  );
}
