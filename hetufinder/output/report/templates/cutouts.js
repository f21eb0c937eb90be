// The pictures of one row of the table, with its outline, a scale bar and the beam.

const OWN = 1; // the levels of a cutout's mask
const OTHER = 2;
const unpacked = new Map();

/** Return a row's cutout: its window on the image, its planes of levels and its mask. */
async function loadCutout(row) {
  const { windows, planes, perPack, packs } = data.cutouts;
  const pack = Math.floor(row / perPack);
  if (!unpacked.has(pack)) unpacked.set(pack, unpack(packs[pack]));
  const bytes = await unpacked.get(pack);
  const before = windows.slice(pack * perPack, row);
  const start = (planes + 1) * before.reduce((sum, [, , , side]) => sum + side ** 2, 0);
  const [x0, y0, step, side] = windows[row];
  const plane = (n) => bytes.subarray(start + n * side ** 2, start + (n + 1) * side ** 2);
  return { row, x0, y0, step, side, planes: range(planes).map(plane), mask: plane(planes) };
}

/** Return how many levels from zero a plane gets within the outline, so neighbours may saturate. */
function reachWithin(cutout, levels) {
  const inside = levels.filter((level, n) => level && cutout.mask[n] === OWN);
  return inside.reduce((most, level) => Math.max(most, Math.abs(level - ZERO_LEVEL)), 0);
}

function imageStretch(cutout) {
  return greyStretch(ZERO_LEVEL + reachWithin(cutout, cutout.planes[0]));
}

/** A cutout on a canvas, with the means to draw on it in the image's pixel coordinates. */
class CutoutView {
  constructor(canvas, cutout) {
    const { context, width } = contextOf(canvas);
    Object.assign(this, { context, width, cutout });
    this.scale = width / (cutout.side * cutout.step); // screen pixels in one of the image's
  }

  place(x, y) {
    const up = (y + 0.5 - this.cutout.y0) * this.scale;
    return [(x + 0.5 - this.cutout.x0) * this.scale, data.isTopDown ? up : this.width - up];
  }

  drawPlane(levels, stretch) {
    const picture = coloured(levels, this.cutout.side, stretch);
    drawPixels(this.context, picture, 0, 0, this.width, this.width);
  }

  drawOutline(owner, colour, lineWidth) {
    const {
      context,
      cutout: { x0, y0, step, side, mask },
    } = this;
    const corner = (i, j) => this.place(x0 + i * step - 0.5, y0 + j * step - 0.5);
    const isIn = (i, j) => mask[j * side + i] === owner;
    context.beginPath();
    for (let j = 0; j < side; j++) {
      for (let i = 0; i < side; i++) {
        if (i > 0 && isIn(i, j) !== isIn(i - 1, j)) {
          context.moveTo(...corner(i, j));
          context.lineTo(...corner(i, j + 1));
        }
        if (j > 0 && isIn(i, j) !== isIn(i, j - 1)) {
          context.moveTo(...corner(i, j));
          context.lineTo(...corner(i + 1, j));
        }
      }
    }
    Object.assign(context, { strokeStyle: colour, lineWidth });
    context.stroke();
  }

  /** Stroke the present path with a dark rim, so that it shows on any brightness. */
  strokeRimmed(colour, width = 1.4) {
    Object.assign(this.context, { strokeStyle: "#000b", lineWidth: width + 1.8 });
    this.context.stroke();
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width });
    this.context.stroke();
  }

  drawLabel(text, x, y, align = "left") {
    const style = { textAlign: align, strokeStyle: "black", lineWidth: 3, lineJoin: "round" };
    Object.assign(this.context, style, { fillStyle: "white" });
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  drawPart(x, y, text) {
    const [across, up] = this.place(x, y);
    this.context.beginPath();
    this.context.arc(across, up, 4, 0, 2 * Math.PI);
    this.strokeRimmed("white");
    this.drawLabel(text, across + 6, up - 6);
  }

  drawCross(x, y) {
    const [across, up] = this.place(x, y);
    this.context.beginPath();
    for (const [dx, dy] of [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ]) {
      this.context.moveTo(across + 4 * dx, up + 4 * dy);
      this.context.lineTo(across + 10 * dx, up + 10 * dy);
    }
    this.strokeRimmed("#ff6b6b");
  }

  drawLink(from, to, isJoined) {
    this.context.beginPath();
    this.context.moveTo(...this.place(...from));
    this.context.lineTo(...this.place(...to));
    this.context.setLineDash(isJoined ? [] : [3, 5]);
    this.strokeRimmed(isJoined ? "#7dffb0" : "white", 1);
    this.context.setLineDash([]);
  }

  drawBeam() {
    const [major, minor, angle] = data.cutouts.beams[this.cutout.row];
    const radius = (major / 2) * this.scale;
    const turn = ((data.isTopDown ? angle : -angle) * Math.PI) / 180;
    this.context.beginPath();
    const centre = [7 + radius, this.width - 7 - radius];
    this.context.ellipse(...centre, (minor / 2) * this.scale, radius, turn, 0, 2 * Math.PI);
    this.context.fillStyle = "#fff8";
    this.context.fill();
    this.strokeRimmed("white", 1);
  }

  drawScaleBar() {
    const { length, text } = scaleBar(this.cutout);
    const right = this.width - 8;
    this.context.beginPath();
    this.context.moveTo(right - length * this.scale, this.width - 9);
    this.context.lineTo(right, this.width - 9);
    this.strokeRimmed("white", 2.5);
    this.drawLabel(text, right, this.width - 15, "right");
  }
}

/** Return a round length of up to a third of a cutout, in the image's pixels and as text. */
function scaleBar({ row, side, step }) {
  const mostPx = (side * step) / 3;
  const arcsecPerPx = data.cutouts.arcsecPerPx[row];
  if (arcsecPerPx === null) return { length: roundDown(mostPx), text: `${roundDown(mostPx)} px` };
  const units = [
    [3600, "deg"],
    [60, "arcmin"],
    [1, "arcsec"],
    [1e-3, "mas"],
  ];
  const [arcsec, unit] = units.find(([size]) => size <= mostPx * arcsecPerPx) ?? units.at(-1);
  const count = roundDown((mostPx * arcsecPerPx) / arcsec);
  return { length: (count * arcsec) / arcsecPerPx, text: `${tickText(count)} ${unit}` };
}

/** Draw one plane of a cutout on a canvas. Unless it `isPlain`, `annotate(view)` may mark it. */
function drawCutout(canvas, cutout, { plane, stretch, colour, annotate, isPlain }) {
  const view = new CutoutView(canvas, cutout);
  view.drawPlane(cutout.planes[plane], stretch);
  if (!isPlain) {
    view.drawOutline(OTHER, "#888", 0.8);
    view.drawOutline(OWN, stretch.palette === "signed" ? INK : colour, 1.5);
    annotate?.(view);
  }
  view.drawBeam();
  view.drawScaleBar();
}

/** Return one plane of a cutout as a figure, with its title and its colour bar. */
function cutoutPanel(title, cutout, style) {
  const ariaLabel = `${title}, with the beam and a scale bar of ${scaleBar(cutout).text}`;
  const canvas = element("canvas", { className: "cutout", role: "img", ariaLabel });
  drawWhenSized(canvas, () => drawCutout(canvas, cutout, style));
  const perSigma = data.unit ? data.unit.per_jy * data.cutouts.rms[cutout.row] : 1;
  const bar = colourBar(style.stretch, (level) => perSigma * data.sigmaOfLevel[level]);
  const caption = element("figcaption", {}, `${title} (${brightnessUnit()})`);
  return element("figure", {}, caption, canvas, bar);
}

/** Return a small picture of a row, for the gallery. */
function thumbnail(row, colour) {
  const canvas = element("canvas", { className: "cutout" });
  drawWhenSized(canvas, async () => {
    const cutout = await loadCutout(row);
    drawCutout(canvas, cutout, { plane: 0, stretch: imageStretch(cutout), colour });
  });
  return canvas;
}

/** Keep the element "detail" filled with what `describe(cutout)` gives for the selected row. */
function showSelected(table, describe) {
  const show = async () => {
    const row = table.selected;
    const cutout = await loadCutout(row);
    if (row === table.selected)
      document.getElementById("detail").replaceChildren(...describe(cutout));
  };
  table.addEventListener("select", show);
  if (table.count) table.select(table.selected ?? 0);
}
