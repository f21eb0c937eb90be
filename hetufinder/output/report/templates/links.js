// The parts of each source, the links between parts, and the reviewer's changes to those.

const CSV_POSITIONS = ["RA_1", "DEC_1", "RA_2", "DEC_2"];
const partOfId = new Map(data.parts.id.map((id, part) => [id, part]));
const hasSky = Boolean(data.map.sky); // without which hetu_links cannot name a part
const changedLinks = new Set();

function endsOf(link) {
  return [data.links.Source_id_1[link], data.links.Source_id_2[link]].map((id) => partOfId.get(id));
}

function isJoined(link) {
  return data.links.Joined[link] !== changedLinks.has(link);
}

/** Return a source's parts with the brightest first, its links, and the parts these lead out to. */
function familyOf(row) {
  const { parts, links } = data;
  const own = range(parts.id.length).filter((part) => parts.row[part] === row);
  own.sort((a, b) => parts.flux[b] - parts.flux[a]);
  const ownLinks = range(links.Joined.length).filter((link) => {
    const ends = endsOf(link);
    return !ends.includes(undefined) && ends.some((part) => parts.row[part] === row);
  });
  const others = new Set(ownLinks.flatMap(endsOf).filter((part) => parts.row[part] !== row));
  const members = [...own, ...others];
  return { own, members, links: ownLinks, numberOf: (part) => String(members.indexOf(part) + 1) };
}

/** Draw the parts and their links, but for a link whose ends likelier links already connect. */
function drawFamily(view, { members, links }) {
  if (members.length < 2) return;
  const xy = (part) => [data.parts.x[part], data.parts.y[part]];
  const leaders = new Map();
  const leaderOf = (part) => (leaders.has(part) ? leaderOf(leaders.get(part)) : part);
  for (const link of [...links.filter(isJoined), ...links.filter((one) => !isJoined(one))]) {
    const [first, second] = endsOf(link).map(leaderOf);
    if (first === second) continue;
    leaders.set(first, second);
    view.drawLink(...endsOf(link).map(xy), isJoined(link));
  }
  members.forEach((part, n) => view.drawPart(...xy(part), String(n + 1)));
}

/** Join or part the ends of some links, and tell the page with the event "linkschanged". */
function decide(links, isToBeJoined) {
  for (const link of links) {
    if (data.links.Joined[link] === isToBeJoined) changedLinks.delete(link);
    else changedLinks.add(link);
  }
  for (const box of document.querySelectorAll("#detail [data-link]")) {
    box.checked = isJoined(Number(box.dataset.link));
  }
  showDecisions();
  dispatchEvent(new Event("linkschanged"));
}

function partsTable({ own, members, links, numberOf }, table) {
  const { parts, unit } = data;
  const positionOf = (part) =>
    hasSky
      ? [degreesText(parts.ra[part]), degreesText(parts.dec[part])]
      : [parts.x[part].toFixed(1), parts.y[part].toFixed(1)];
  const ownerOf = (part) => {
    const row = parts.row[part];
    if (!own.includes(part)) {
      return element("button", { onclick: () => table.select(row) }, `Id ${table.values.id[row]}`);
    }
    const joins = links.filter((link) => data.links.Joined[link] && endsOf(link).includes(part));
    if (!hasSky || !joins.length) return "this";
    const detach = {
      ariaLabel: `Detach part ${numberOf(part)}`,
      onclick: () => decide(joins, false),
    };
    return element("span", {}, "this, ", element("button", detach, "detach"));
  };
  const axes = hasSky ? ["RA", "Dec"] : ["x", "y"];
  const titles = ["Part", "In source", "Source_id", "Island", ...axes];
  const rows = members.map((part) => [
    numberOf(part),
    ownerOf(part),
    String(parts.id[part]),
    String(parts.island[part]),
    ...positionOf(part),
    ...(unit ? [numberText(parts.flux[part])] : []),
  ]);
  return plainTable("Parts", unit ? [...titles, `Flux (${unit.name})`] : titles, rows);
}

function linksTable({ links, numberOf }) {
  const rows = links.map((link) => {
    const pair = endsOf(link)
      .map(numberOf)
      .sort((a, b) => a - b)
      .join(" and ");
    const box = element("input", { type: "checkbox", checked: isJoined(link), disabled: !hasSky });
    box.ariaLabel = `Join parts ${pair}`;
    box.dataset.link = link;
    box.onchange = () => decide([link], box.checked);
    const apart = hasSky ? [numberText(data.links.Separation[link])] : [];
    const chances = [data.links.Prior[link], data.links.Probability[link]];
    return [pair, ...apart, ...chances.map((value) => value?.toFixed(2) ?? BLANK_TEXT), box];
  });
  const apart = hasSky ? ["Apart (arcsec)"] : [];
  return plainTable("Links", ["Parts", ...apart, "Prior", "Probability", "Joined"], rows);
}

/** Return the file for hetu_links. After a run with such a file it keeps that file's decisions. */
function decisionsCsv() {
  const links = data.hasDecisions ? range(data.links.Joined.length) : [...changedLinks];
  const lines = links.map((link) => [
    ...CSV_POSITIONS.map((name) => data.links[name][link]),
    isJoined(link) ? "True" : "False",
  ]);
  return [[...CSV_POSITIONS, "Joined"], ...lines].map((line) => `${line.join(",")}\n`).join("");
}

function showDecisions() {
  const notice = document.getElementById("decisions");
  const count = changedLinks.size;
  notice.hidden = count === 0;
  notice.querySelector("output").textContent = `${count} link${count === 1 ? "" : "s"} changed.`;
  notice.querySelector("button").onclick = () => {
    const href = URL.createObjectURL(new Blob([decisionsCsv()], { type: "text/csv" }));
    element("a", { href, download: "links.csv" }).click();
  };
}
