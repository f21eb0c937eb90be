// A table of any length, which shows a page at a time. It searches, sorts and selects all its rows.

const PAGE_ROWS = 15;
const CONDITION = /^([a-z/]+)(<=|>=|<|>|=)([-+]?[\d.]+(?:e[-+]?\d+)?)$/;
const COMPARISONS = {
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "=": (a, b) => a === b,
};
const TEXT_KINDS = ["text", "label"];

function flagsText(flags) {
  return data.flags
    .filter(([bit]) => flags & bit)
    .map(([, name]) => name)
    .join(", ");
}

function cellText(column, row) {
  const value = column.values[row];
  if (column.kind === "number") return numberText(value);
  if (column.kind === "degrees") return degreesText(value);
  if (column.kind === "flags") return flagsText(value);
  return String(value);
}

/** It sends the event "select" when another row is selected, and "filter" when the rows change. */
class Table extends EventTarget {
  /**
   * `selections` are the entries of its menu. `linkOf(key, row)` may give a cell an address, and
   * `pictureOf(row)` gives what a row shows in the gallery.
   */
  constructor(id, columns, { selections = [], sortBy, linkOf, pictureOf } = {}) {
    super();
    this.root = document.getElementById(id);
    this.columns = columns.filter((column) => column.kind !== "hidden");
    this.values = Object.fromEntries(columns.map((column) => [column.key, column.values]));
    this.count = columns[0].values.length;
    this.selections = selections.filter((one) => one.rows.length);
    this.linkOf = linkOf;
    this.pictureOf = pictureOf;
    this.order = range(this.count);
    this.rows = this.order; // those that pass the search and the menu, in order
    this.first = 0; // the place in `rows` at which the page starts
    this.selected = null;
    this.search = this.find("input[type=search]");
    this.menu = this.find("select");
    this.buildControls();
    const sorted = this.columns.find((column) => column.key === sortBy);
    if (sorted) this.sort(sorted);
    else this.show();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  buildControls() {
    for (const column of this.columns) {
      const title = element("span", {}, column.title);
      const button = element(
        "button",
        { title: column.help },
        title,
        element("small", {}, column.unit),
      );
      button.onclick = () => this.sort(column);
      column.head = element("th", { className: column.kind, scope: "col" }, button);
      this.find("thead tr").append(column.head);
    }
    for (const { title, rows } of this.selections) {
      this.menu.append(element("option", {}, `${title} (${rows.length})`));
    }
    this.menu.hidden = !this.selections.length;
    this.menu.onchange = this.search.oninput = () => this.filter();
    this.find(".previous").onclick = () => this.turnTo(this.first - PAGE_ROWS);
    this.find(".next").onclick = () => this.turnTo(this.first + PAGE_ROWS);
    this.find("tbody").onkeydown = this.find(".gallery").onkeydown = (event) => this.onKey(event);
    this.find(".as-pictures")?.addEventListener("change", () => this.show());
  }

  /** Sort by a column: numbers falling and text rising, or the reverse if they are so already. */
  sort(column) {
    const usual = TEXT_KINDS.includes(column.kind) ? "ascending" : "descending";
    const reverse = usual === "ascending" ? "descending" : "ascending";
    const direction = column.head.ariaSort === usual ? reverse : usual;
    for (const other of this.columns) other.head.ariaSort = null;
    column.head.ariaSort = direction;
    const sign = direction === "ascending" ? 1 : -1;
    const values = column.values;
    const isBlank = (row) => values[row] === null || values[row] === "";
    const known = this.order.filter((row) => !isBlank(row));
    known.sort((a, b) => sign * ((values[a] > values[b]) - (values[a] < values[b])));
    this.order = known.concat(this.order.filter(isBlank));
    this.filter();
  }

  /** Return the test that a row must pass for one word of the search. */
  testFor(word) {
    const [, name, operator, number] = word.match(CONDITION) ?? [];
    const column = this.columns.find((one) => [one.key, one.title.toLowerCase()].includes(name));
    if (column) {
      const compare = COMPARISONS[operator];
      return (row) => column.values[row] !== null && compare(column.values[row], Number(number));
    }
    const searched = this.columns.filter((one) => one.kind !== "number");
    this.texts ??= range(this.count).map((row) =>
      searched
        .map((one) => cellText(one, row))
        .join("\n")
        .toLowerCase(),
    );
    return (row) => this.texts[row].includes(word);
  }

  filter() {
    const typed = this.search.value.toLowerCase().replace(/\s*([<>=]+)\s*/g, "$1");
    const tests = typed
      .split(/\s+/)
      .filter(Boolean)
      .map((word) => this.testFor(word));
    const selection = this.selections[this.menu.selectedIndex - 1];
    if (selection) {
      const wanted = new Set(selection.rows);
      tests.push((row) => wanted.has(row));
    }
    this.rows = this.order.filter((row) => tests.every((test) => test(row)));
    this.dispatchEvent(new Event("filter"));
    this.turnTo(0);
  }

  turnTo(first) {
    this.first = first;
    if (this.rows.length) this.select(this.rows[first]);
    else this.show();
  }

  /** Select a row and turn to its page. If the search or the menu hides it, they are cleared. */
  select(row) {
    if (!this.rows.includes(row)) {
      this.search.value = "";
      this.menu.selectedIndex = 0;
      this.filter();
    }
    const place = this.rows.indexOf(row);
    this.first = place - (place % PAGE_ROWS);
    this.selected = row;
    this.show();
    this.dispatchEvent(new Event("select"));
  }

  onKey(event) {
    const all = this.rows.length;
    const move = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: PAGE_ROWS,
      PageUp: -PAGE_ROWS,
      End: all,
      Home: -all,
      ...(this.showsPictures && { ArrowRight: 1, ArrowLeft: -1 }),
    }[event.key];
    if (!move) return;
    event.preventDefault();
    this.select(this.rows[clamp(this.rows.indexOf(this.selected) + move, 0, all - 1)]);
  }

  get showsPictures() {
    return Boolean(this.find(".as-pictures")?.checked);
  }

  show() {
    const page = this.rows.slice(this.first, this.first + PAGE_ROWS);
    const holder = this.find(this.showsPictures ? ".gallery" : "tbody");
    const hadFocus = holder.contains(document.activeElement);
    this.find(".gallery").hidden = !this.showsPictures;
    this.find("tbody").hidden = this.showsPictures;
    holder.replaceChildren(...page.map((row) => this.item(row)));
    if (hadFocus) holder.querySelector("[aria-current=true]")?.focus();

    const last = this.first + page.length;
    const total = this.rows.length.toLocaleString("en");
    const place = page.length ? `${this.first + 1} to ${last} of ${total}` : "No rows";
    const all = this.rows.length < this.count ? `, out of ${this.count.toLocaleString("en")}` : "";
    this.find("output").textContent = place + all;
    this.find(".previous").disabled = this.first === 0;
    this.find(".next").disabled = last >= this.rows.length;
  }

  /** Return a row as a line of the table, or as a picture. Tab stops only at the selected one. */
  item(row) {
    const item = this.showsPictures
      ? element("button", {}, ...this.pictureOf(row))
      : element("tr", {}, ...this.columns.map((column) => this.cell(column, row)));
    const isSelected = row === this.selected;
    item.ariaCurrent = String(isSelected);
    item.tabIndex = isSelected ? 0 : -1;
    item.onclick = (event) => event.target.closest("a") || this.select(row);
    return item;
  }

  cell(column, row) {
    const text = cellText(column, row);
    const href = this.linkOf?.(column.key, row);
    let content = column.kind === "label" ? labelled(text) : text;
    if (href) content = element("a", { href, tabIndex: row === this.selected ? 0 : -1 }, text);
    return element("td", { className: column.kind }, content);
  }
}
