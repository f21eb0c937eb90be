// The page of a batch: its images and its merged sources, each linked to an image's own report.

const images = new Table("images", data.images, {
  linkOf: (key, row) => key === "image" && data.reports[row],
});
images.select(0);

const reportOfImage = new Map(images.values.image.map((name, row) => [name, data.reports[row]]));
const [imageOfRow, idOfRow] = ["image", "id"].map(
  (key) => data.table.find((column) => column.key === key).values,
);
const addressOf = (row) => `${reportOfImage.get(imageOfRow[row])}#source=${idOfRow[row]}`;
const sources = new Table("sources", data.table, {
  selections: data.selections,
  sortBy: "flux",
  linkOf: (key, row) => key === "id" && addressOf(row),
});

for (const [n, row] of (data.gallery ?? []).entries()) {
  const { name, label, flux } = sources.values;
  const brightness = flux[row] === null ? "" : `, ${numberText(flux[row])} ${data.unit.name}`;
  const caption = `${name[row] || imageOfRow[row]}: ${label[row]}${brightness}`;
  const link = element(
    "a",
    { href: addressOf(row) },
    thumbnail(n, data.colours[label[row]]),
    caption,
  );
  document.getElementById("galaxies").append(link);
}
showCharts(sources);
