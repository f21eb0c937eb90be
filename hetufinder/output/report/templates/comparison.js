// The page of a comparison: the regions of emission, and both finders' fits of the selected one.

const table = new Table("sources", data.table, {
  selections: data.selections,
  pictureOf(row) {
    const { id, label } = table.values;
    return [thumbnail(row, data.colours[label[row]]), `${id[row]}: ${label[row]}`];
  },
});

function sourcesIn(finder, row) {
  const { sources } = finder;
  const own = range(sources.row.length).filter((n) => sources.row[n] === row);
  return own.sort((a, b) => sources.flux[b] - sources.flux[a]);
}

/** Return a finder's three pictures. Both finders' share their stretches, to be compared. */
function finderPanels(finder, cutout) {
  const { sources, modelPlane, residualPlane } = finder;
  const reaches = data.finders.map((one) => reachWithin(cutout, cutout.planes[one.residualPlane]));
  const grey = {
    stretch: imageStretch(cutout),
    colour: data.colours[table.values.label[cutout.row]],
  };
  const signed = { stretch: signedStretch(Math.max(...reaches)) };
  const annotate = (view) => {
    for (const n of sourcesIn(finder, cutout.row)) {
      view.drawPart(sources.x[n], sources.y[n], String(sources.id[n]));
    }
  };
  return element(
    "div",
    { className: "panels three" },
    cutoutPanel("Image", cutout, { plane: 0, annotate, ...grey }),
    cutoutPanel("Model", cutout, { plane: modelPlane, ...grey }),
    cutoutPanel("Residual", cutout, { plane: residualPlane, ...signed }),
  );
}

function finderHeading(finder, row) {
  const count = sourcesIn(finder, row).length;
  const flux = `${numberText(table.values[finder.key][row])} ${data.unit.name}`;
  const found = count ? `${flux} in ${count} source${count === 1 ? "" : "s"}` : "no source";
  return element("h3", {}, `${finder.name}: ${found}`);
}

function describeRegion(cutout) {
  const row = cutout.row;
  const { id, label } = table.values;
  const rows = data.finders.flatMap((finder) =>
    sourcesIn(finder, row).map((n) => {
      const { id, ra, dec, flux } = finder.sources;
      return [
        finder.name,
        String(id[n]),
        degreesText(ra[n]),
        degreesText(dec[n]),
        numberText(flux[n]),
      ];
    }),
  );
  return [
    element("h2", {}, `Region ${id[row]} `, element("small", {}, label[row])),
    ...data.finders.flatMap((finder) => [finderHeading(finder, row), finderPanels(finder, cutout)]),
    plainTable("Sources", ["Finder", "Source_id", "RA", "Dec", `Flux (${data.unit.name})`], rows),
  ];
}

showSelected(table, describeRegion);
showCharts(table);
