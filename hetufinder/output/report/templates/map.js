// The map of the whole image. It zooms and pans, marks the table's rows, and selects them.

const MAP_MARGIN = { left: 92, right: 10, top: 4, bottom: 38 };
const DRAG_PX = 4; // a press that moves less than this is a click

/** Return a layer's stretch. The image's suits most of the sources, and saturates the brightest. */
function layerStretch({ palette }, table) {
  if (palette === "signed") return signedStretch(0);
  if (palette === "full") return { palette, low: 1, high: 255, digits: 3 };
  const peaks = Float64Array.from(table.values.snr).sort();
  return greyStretch(levelOf(peaks[Math.floor(0.8 * peaks.length)] ?? 0));
}

/** Return the hatching that stands for blank pixels, as in the style sheet. */
function blankPattern(context) {
  const tile = element("canvas", { width: 10, height: 10 }).getContext("2d");
  tile.fillStyle = "#6b5d45";
  tile.fillRect(0, 0, 10, 10);
  Object.assign(tile, { strokeStyle: "#8c7a5b", lineWidth: 2 });
  for (const shift of [-10, 0, 10]) drawLine(tile, shift - 1, -1, shift + 11, 11);
  return context.createPattern(tile.canvas, "repeat");
}

class SkyMap {
  constructor(table) {
    this.table = table;
    this.root = document.getElementById("map");
    this.canvas = this.root.querySelector("canvas");
    this.zoom = 1;
    this.centre = data.map.size.map((length) => (length - 1) / 2);
    this.buildControls();
    this.followPointer();
    drawWhenSized(this.canvas, () => this.draw());
    table.addEventListener("filter", () => this.draw());
    table.addEventListener("select", () => this.revealSelected());
  }

  buildControls() {
    const find = (selector) => this.root.querySelector(selector);
    const buttons = data.map.layers.map((layer) => {
      const button = element("button", {}, layer.name);
      button.onclick = () => {
        for (const other of buttons) other.ariaPressed = String(other === button);
        this.showLayer(layer);
      };
      return button;
    });
    find(".layers").append(...buttons);
    buttons[0].click();
    this.marked = find(".marked");
    this.marked.onchange = () => this.draw();
    find(".in").onclick = () => this.zoomBy(2, this.selectedPixel());
    find(".out").onclick = () => this.zoomBy(0.5);
    find(".all").onclick = () => this.zoomBy(0);
  }

  async showLayer(layer) {
    this.layer = layer;
    const levels = await unpack(layer.levels);
    if (this.layer !== layer) return;
    const { columns, step } = data.map.window;
    const stretch = layerStretch(layer, this.table);
    this.picture = coloured(levels, columns, stretch);
    const valueOf = (level) => layer.scale[level] * (data.unit?.per_jy ?? 1);
    this.root.querySelector(".bar").replaceChildren(colourBar(stretch, valueOf));

    const unit = data.unit ? brightnessUnit() : "the picture's own units";
    const bins = step > 1 ? `, in bins of ${step} px` : "";
    const legend = [element("span", {}, `${layer.name} in ${unit}${bins}`)];
    legend.push(...[...new Set(this.table.values.label)].sort().map(labelled));
    if (levels.includes(0)) {
      legend.push(element("span", {}, element("span", { className: "swatch blank" }), "blank"));
    }
    this.root.querySelector(".legend").replaceChildren(...legend);
    this.draw();
  }

  followPointer() {
    const canvas = this.canvas;
    let press = null;
    canvas.onpointerdown = (event) => {
      press = { x: event.offsetX, y: event.offsetY, centre: this.centre, isDrag: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!press) return;
      const dx = event.offsetX - press.x;
      const dy = event.offsetY - press.y;
      press.isDrag ||= Math.hypot(dx, dy) > DRAG_PX;
      if (!press.isDrag) return;
      this.centre = [press.centre[0] - dx / this.scale, press.centre[1] - dy / this.yScale];
      this.draw();
    };
    canvas.onpointerup = (event) => {
      if (press && !press.isDrag) {
        const row = nearestRow(this.table.rows, (one) => this.placeOf(one), event);
        if (row !== null) this.table.select(row);
      }
      press = null;
    };
    canvas.onpointercancel = () => (press = null);
    canvas.ondblclick = (event) => this.zoomBy(2, this.pixelAt(event.offsetX, event.offsetY));
  }

  zoomBy(factor, centre = null) {
    this.zoom = clamp(
      this.zoom * factor,
      1,
      Math.max(data.map.window.columns, data.map.window.rows, 40) / 20,
    );
    this.centre = centre ?? this.centre;
    this.canvas.classList.toggle("zoomed", this.zoom > 1);
    this.draw();
  }

  selectedPixel() {
    const { values, selected } = this.table;
    return selected === null ? null : [values.x[selected], values.y[selected]];
  }

  revealSelected() {
    if (this.box) {
      const [x, y] = this.placeOf(this.table.selected);
      const { left, right, top, bottom } = this.box;
      if (x < left || x > right || y < top || y > bottom) this.centre = this.selectedPixel();
    }
    this.draw();
  }

  /** Set the scale and the box that the image fills, and keep the view within the image. */
  layOut(width, height) {
    const { left, right, top, bottom } = MAP_MARGIN;
    const size = data.map.size;
    const room = [width - left - right, height - top - bottom];
    this.scale = this.zoom * Math.min(room[0] / size[0], room[1] / size[1]);
    this.yScale = data.isTopDown ? this.scale : -this.scale;
    const half = room.map((length, axis) => Math.min(length, size[axis] * this.scale) / 2);
    this.centre = this.centre.map((value, axis) => {
      const reach = half[axis] / this.scale;
      return clamp(value, reach - 0.5, size[axis] - reach - 0.5);
    });
    const x = Math.max(left + half[0], Math.min(width / 2, width - right - half[0]));
    const y = top + room[1] / 2;
    this.middle = [x, y];
    this.box = { left: x - half[0], right: x + half[0], top: y - half[1], bottom: y + half[1] };
  }

  place(x, y) {
    const { middle, centre } = this;
    return [middle[0] + (x - centre[0]) * this.scale, middle[1] + (y - centre[1]) * this.yScale];
  }

  pixelAt(across, down) {
    const { middle, centre } = this;
    return [
      centre[0] + (across - middle[0]) / this.scale,
      centre[1] + (down - middle[1]) / this.yScale,
    ];
  }

  placeOf(row) {
    return this.place(this.table.values.x[row], this.table.values.y[row]);
  }

  draw() {
    if (!this.picture) return;
    const { context, width, height } = contextOf(this.canvas);
    this.layOut(width, height);
    const { left, right, top, bottom } = this.box;
    drawSkyAxes(context, this.box, (across, down) => this.pixelAt(across, down));
    context.beginPath();
    context.rect(left, top, right - left, bottom - top);
    context.stroke();
    context.clip();
    context.fillStyle = blankPattern(context);
    context.fill();
    const { columns, rows, step } = data.map.window;
    const [x0, y0] = this.place(-0.5, -0.5);
    const [x1, y1] = this.place(columns * step - 0.5, rows * step - 0.5);
    drawPixels(context, this.picture, x0, Math.min(y0, y1), x1 - x0, Math.abs(y1 - y0));
    if (this.marked.checked) this.drawMarks(context);
  }

  drawMarks(context) {
    const { rows, values, selected } = this.table;
    const { left, right, top, bottom } = this.box;
    const visible = rows.filter((row) => {
      const [x, y] = this.placeOf(row);
      return x >= left && x <= right && y >= top && y <= bottom;
    });
    const leastRadius = clamp(70 / Math.sqrt(visible.length), 0.5, 5);
    const radiusOf = (row) =>
      clamp(0.6 * values.width[row] * this.scale, leastRadius, 3 * leastRadius);
    const drawRing = (row, radius, colour, lineWidth) => {
      Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth });
      const [x, y] = this.placeOf(row);
      if (radius < 2) return context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.stroke();
    };
    for (const row of visible) drawRing(row, radiusOf(row), data.colours[values.label[row]], 1);
    if (selected === null) return;
    drawRing(selected, radiusOf(selected) + 5, "black", 4);
    drawRing(selected, radiusOf(selected) + 5, "white", 2);
  }
}
