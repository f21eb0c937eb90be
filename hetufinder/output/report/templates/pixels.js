// From packed levels to colours. A level is a byte on a known scale, and 0 is a blank pixel.

const ZERO_LEVEL = data.sigmaOfLevel.indexOf(0);
const PALETTES = {
  grey: [
    [0, 0, 0],
    [255, 255, 255],
  ],
  signed: [
    [22, 70, 140],
    [110, 165, 210],
    [247, 247, 247],
    [235, 135, 105],
    [150, 15, 35],
  ],
  full: [
    [68, 1, 84],
    [59, 82, 139],
    [33, 145, 140],
    [94, 201, 98],
    [253, 231, 37],
  ],
};

async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, n) => text.charCodeAt(n));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function levelOf(sigma) {
  return data.sigmaOfLevel.findLastIndex((value) => value <= sigma);
}

/** Return the stretch of an image: from a little under its background up to the level `top`. */
function greyStretch(top) {
  return { palette: "grey", low: levelOf(-2), high: Math.max(top, levelOf(6)) };
}

/** Return the stretch of a residual, which reaches at least `levels` either side of zero. */
function signedStretch(levels) {
  const reach = Math.max(levels, levelOf(5) - ZERO_LEVEL);
  return { palette: "signed", low: ZERO_LEVEL - reach, high: ZERO_LEVEL + reach };
}

function colourOf(level, { palette, low, high }) {
  const knots = PALETTES[palette];
  const place = clamp((level - low) / (high - low), 0, 1) * (knots.length - 1);
  const n = Math.min(Math.floor(place), knots.length - 2);
  return knots[n].map((value, k) => value + (place - n) * (knots[n + 1][k] - value));
}

/** Return a canvas with a pixel for each level. Blank pixels are transparent. */
function coloured(levels, columns, stretch) {
  const colours = new Uint8ClampedArray(256 * 4);
  for (let level = 1; level < 256; level++)
    colours.set([...colourOf(level, stretch), 255], 4 * level);
  const words = new Uint32Array(colours.buffer);
  const picture = new ImageData(columns, levels.length / columns);
  const pixels = new Uint32Array(picture.data.buffer);
  for (let n = 0; n < levels.length; n++) pixels[n] = words[levels[n]];
  const canvas = element("canvas", { width: picture.width, height: picture.height });
  canvas.getContext("2d").putImageData(picture, 0, 0);
  return canvas;
}

/** Draw a picture into a box, with its first row at the bottom as FITS has it, or at the top. */
function drawPixels(context, picture, left, top, width, height) {
  context.save();
  context.imageSmoothingEnabled = width < picture.width;
  context.translate(left, data.isTopDown ? top : top + height);
  context.scale(1, data.isTopDown ? 1 : -1);
  context.drawImage(picture, 0, 0, width, height);
  context.restore();
}

/** Return the colour bar of a stretch. `valueOf(level)` gives its numbers. */
function colourBar(stretch, valueOf) {
  const canvas = element("canvas", { className: "scale", role: "img", ariaLabel: "Colour scale" });
  drawWhenSized(canvas, () => {
    const { context, width } = contextOf(canvas);
    const { low, high } = stretch;
    const ramp = Uint8Array.from(range(high - low + 1), (n) => low + n);
    context.drawImage(coloured(ramp, ramp.length, stretch), 0, 0, width, 9);
    context.strokeStyle = "#8793a0";
    context.strokeRect(0.5, 0.5, width - 1, 9);
    const intervals = width > 280 ? 4 : 2;
    for (const n of range(intervals + 1)) {
      const level = Math.round(low + (n * (high - low)) / intervals);
      const x = ((level - low) / (high - low)) * (width - 1) + 0.5;
      const align = n === 0 ? "left" : n === intervals ? "right" : "center";
      drawLine(context, x, 9, x, 13);
      drawText(context, numberText(valueOf(level), stretch.digits ?? 2), x, 21, align);
    }
  });
  return canvas;
}

function brightnessUnit() {
  return data.unit ? `${data.unit.name}/beam` : "sigma";
}
