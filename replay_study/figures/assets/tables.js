const PAGE_ROWS = 25,
  PINNED_WIDTH = 110,
  RESULT_WIDTH = 300;
const listings = new Map();

/** A DataTable with its settings pinned, and a filter. It is laid out once it can be seen. */
class Listing {
  /** `marker` gives the HTML that a row starts with. */
  constructor(element, layout, rows, marker = null) {
    Object.assign(this, { element, layout, rows, marker, name: element.dataset.name });
    [this.input, this.status, this.plain] = ["input", "output", "table"].map(own =>
      element.querySelector(own),
    );
    this.filter = new Filter(layout);
    this.input.placeholder = `Filter, such as ${this.example()}`;
    this.input.addEventListener("input", () => this.narrow(this.input.value));
    this.narrow(view.get(this.name) ?? "");
    new ResizeObserver(() => requestAnimationFrame(() => this.fit())).observe(element);
    listings.set(this.name, this);
  }

  /** From the table's own first row, so that it always finds something. */
  example() {
    const { keys, pinned } = this.layout,
      [row] = this.rows,
      isWord = text => /^[^\s,"]+$/.test(text);
    const [key, value] = keys.includes("value")
      ? ["key", "value"].map(own => row[keys.indexOf(own)])
      : [keys[pinned - 1], row[pinned - 1]];
    const least = Math.floor(toNumber(row[pinned])) - 1;
    const terms = [
      key && isWord(value) && `${key}=${value}`,
      isFinite(least) && isWord(keys[pinned]) && `${keys[pinned]}>${least}`,
    ];
    return terms.filter(Boolean).join(" ") || "a word";
  }

  narrow(text) {
    const { test, unknown } = this.filter.read(text);
    this.input.value = text;
    this.isKept = this.rows.map(test);
    const kept = this.isKept.filter(Boolean).length,
      total = this.rows.length;
    this.status.value = unknown.length
      ? `This table has no column ${unknown[0]}`
      : `${kept.toLocaleString("en")} of ${total.toLocaleString("en")} rows`;
    this.element.classList.toggle("filtered", kept < total);
    this.table?.draw();
    view.set(this.name, text || null);
  }

  /** The places of the rows that the filter keeps, in the order shown. */
  shown() {
    const order = this.table?.rows({ order: "applied" }).indexes().toArray() ?? [
      ...this.rows.keys(),
    ];
    return order.filter(i => this.isKept[i]);
  }

  /** Where pinned columns would hide the result, they share one cell. */
  fit() {
    const width = this.element.clientWidth,
      { pinned } = this.layout;
    if (!this.element.checkVisibility() || width === this.width) return;
    const isJoined = pinned > 2 && width < PINNED_WIDTH * pinned + RESULT_WIDTH;
    if (isJoined !== this.isJoined) this.build(isJoined);
    Object.assign(this, { width, isJoined });
    this.table.columns.adjust();
  }

  build(isJoined) {
    const { keys, headings, pinned } = this.layout;
    const places = new Set(this.rows.map(row => row[0]));
    const isShown = i => keys[i] !== "environment" || places.size > 1;
    const joined = row =>
      row
        .slice(0, pinned)
        .filter((text, i) => text && isShown(i))
        .map(plainText)
        .join(" · ");
    const columns = keys.map((key, i) =>
      this.column(key, i, isShown(i) && !(isJoined && i < pinned)),
    );
    const title = joined(keys.map(key => headings[key]));
    columns.unshift(
      {
        name: "marker",
        title: "",
        visible: !!this.marker,
        orderable: false,
        data: null,
        render: (_, __, ___, { row }) => this.marker?.(row) ?? "",
      },
      {
        name: "settings",
        title,
        visible: isJoined,
        className: "joined",
        data: null,
        render: (_, __, row) => joined(row),
      },
    );
    const [, sign, sorted] = (view.get(`${this.name}.sort`) ?? "").match(/^(-?)(.*)$/);
    const column = columns.findIndex(own => own.name === sorted);
    this.table?.destroy(true);
    this.table = new Listing.DataTable(
      this.element.appendChild(make("table", { className: "compact stripe hover" })),
      {
        data: this.rows,
        columns,
        order: column < 0 ? [] : [[column, sign ? "desc" : "asc"]],
        orderMulti: false,
        scrollX: true,
        fixedColumns: { start: columns.slice(0, pinned + 2).filter(own => own.visible).length },
        paging: this.rows.length > PAGE_ROWS,
        pageLength: PAGE_ROWS,
        lengthMenu: [PAGE_ROWS, 100, 1000],
        layout: { topStart: null, topEnd: null, bottomStart: "paging", bottomEnd: "pageLength" },
        language: { zeroRecords: "No row matches.", lengthMenu: "_MENU_ rows a page" },
      },
    );
    this.table.search.fixed("filter", (_, __, i) => this.isKept[i]).draw();
    const linked = Number(view.get(`${this.name}.page`));
    if (linked > 1 && linked <= this.table.page.info().pages)
      this.table.page(linked - 1).draw("page");
    this.table.on("draw", () => {
      const [[place, direction] = []] = this.table.order(),
        page = this.table.page();
      view.set(
        `${this.name}.sort`,
        direction ? (direction === "desc" ? "-" : "") + columns[place].name : null,
      );
      view.set(`${this.name}.page`, page ? String(page + 1) : null);
    });
  }

  column(key, i, visible) {
    const isNumeric = this.rows.every(row => !row[i] || !isNaN(toNumber(row[i])));
    const sortable = text => (isNumeric ? (text ? toNumber(text) : -Infinity) : text);
    return {
      name: key,
      title: plainText(this.layout.headings[key]),
      type: isNumeric ? "num" : "string",
      data: i,
      visible,
      render: (text, use) => (use === "sort" ? sortable(text) : plainText(text)),
    };
  }

  /** On paper, a plain table has every row that the filter keeps. */
  print() {
    const body = make("tbody");
    for (const i of this.shown())
      body.insertRow().append(...this.rows[i].map(textContent => make("td", { textContent })));
    this.plain.tBodies[0].replaceWith(body);
  }

  /** An export has a line for each row, between a head and a foot. This keeps the rows shown. */
  async part(file, kind) {
    const lines = (await file.text()).match(kind === "csv" ? /(?:"[^"]*"|[^"\n]+)+\n/g : /.*\n/g);
    const foot = kind === "tex" ? lines.splice(-2) : [],
      body = lines.splice(-this.rows.length);
    const text = [...lines, ...this.shown().map(i => body[i]), ...foot].join("");
    return kind === "csv" ? csvFile(text) : new Blob([text]);
  }
}

async function setUpTables() {
  const [script, style] = await Promise.all(
    ["table-script", "table-style"].map(id => unpack(document.getElementById(id)).text()),
  );
  document.head.prepend(make("style", { textContent: style }));
  const { jQuery } = await import(
    URL.createObjectURL(new Blob([script], { type: "text/javascript" }))
  );
  Listing.DataTable = jQuery.fn.dataTable;
  await Promise.all(
    all(".listing[data-layout]").map(async element => {
      const written = all("tbody tr", element).map(row =>
        [...row.cells].map(cell => cell.textContent),
      );
      new Listing(
        element,
        JSON.parse(element.dataset.layout),
        element.dataset.packed ? await unpack(element).json() : written,
      );
    }),
  );
  addEventListener("beforeprint", () =>
    listings.forEach(listing => listing.marker || listing.print()),
  );
}
