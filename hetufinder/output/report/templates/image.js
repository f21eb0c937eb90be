// The page of one image: its map, its table, and the pictures and parts of the selected source.

const table = new Table("sources", data.table, {
  selections: data.selections,
  sortBy: data.sortBy,
  pictureOf(row) {
    const { id, label, flux } = table.values;
    const brightness = data.unit ? `, ${numberText(flux[row])} ${data.unit.name}` : "";
    return [thumbnail(row, data.colours[label[row]]), `${id[row]}: ${label[row]}${brightness}`];
  },
});

const marksSwitch = element("input", { type: "checkbox", checked: true });
let redrawPanels = () => {};
marksSwitch.onchange = () => redrawPanels();
addEventListener("linkschanged", () => redrawPanels());

/** Return the paragraphs that say what a source is, how bright, where, and why it is flagged. */
function sourceSummary(row, family) {
  const { label, score, flux, error, snr, ra, dec, x, y, flags } = table.values;
  const paragraph = (...content) => element("p", {}, ...content);
  const scored = score[row] === null ? "" : `, score ${score[row].toFixed(2)}`;
  const islands = new Set(family.own.map((part) => data.parts.island[part])).size;
  const total = data.unit
    ? `${numberText(flux[row], 4)} ± ${numberText(error[row], 2)} ${data.unit.name}, with a peak`
    : "A peak";
  const madeOf =
    family.own.length > 1
      ? ` ${family.own.length} parts from ${islands} island${islands === 1 ? "" : "s"}.`
      : "";
  const position =
    ra[row] === null
      ? `x ${x[row].toFixed(1)}, y ${y[row].toFixed(1)}`
      : `RA ${degreesText(ra[row])}, Dec ${degreesText(dec[row])}`;
  let meaning = data.isFitted[row] ? "the centre of its fit" : "its brightest pixel";
  if (label[row] === "diffuse") meaning = "its centroid";
  const raised = data.flags.filter(([bit]) => flags[row] & bit);
  return [
    paragraph(element("strong", {}, labelled(label[row]), scored), `. ${data.labels[label[row]]}`),
    paragraph(`${total} of ${numberText(snr[row])} sigma.${madeOf} At ${position}, ${meaning}.`),
    ...raised.map(([, name, text]) => paragraph(element("strong", {}, `Flag ${name}. `), text)),
  ];
}

function describeSource(cutout) {
  const row = cutout.row;
  const { id, name, label, x, y } = table.values;
  const family = familyOf(row);
  const imageStyle = {
    plane: 0,
    stretch: imageStretch(cutout),
    colour: data.colours[label[row]],
    annotate(view) {
      drawFamily(view, family);
      view.drawCross(x[row], y[row]);
    },
  };
  const residualStyle = { plane: 1, stretch: signedStretch(reachWithin(cutout, cutout.planes[1])) };
  const styles = [imageStyle, residualStyle];
  for (const style of styles) style.isPlain = !marksSwitch.checked;
  const panels = ["Image", "Residual"].map((title, n) => cutoutPanel(title, cutout, styles[n]));
  redrawPanels = () => {
    styles.forEach((style, n) => {
      style.isPlain = !marksSwitch.checked;
      drawCutout(panels[n].querySelector(".cutout"), cutout, style);
    });
  };
  const content = [
    element("label", {}, marksSwitch, " Show marks"),
    element("h2", {}, `Source ${id[row]} `, element("small", {}, name[row])),
    element("div", { className: "panels" }, ...panels),
    ...sourceSummary(row, family),
  ];
  if (family.members.length) content.push(element("h3", {}, "Parts"), partsTable(family, table));
  if (family.links.length) {
    const hint = hasSky ? " Untick a wrong join, or tick a missing one." : "";
    content.push(element("h3", {}, "Links", element("small", {}, hint)), linksTable(family));
  }
  return content;
}

/** Select the source that the page's address names, as a batch's links do: #source=12. */
function selectFromAddress() {
  const id = new URLSearchParams(location.hash.slice(1)).get("source");
  const row = table.values.id.indexOf(Number(id));
  if (row < 0) return;
  table.select(row);
  document.getElementById("detail").scrollIntoView({ block: "nearest" });
}

new SkyMap(table);
showSelected(table, describeSource);
showCharts(table);
selectFromAddress();
addEventListener("hashchange", selectFromAddress);
