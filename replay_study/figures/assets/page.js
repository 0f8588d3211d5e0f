"use strict";

const PAGE_ROWS = 100;
const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

function unpack(element) {
  const text = atob(element.dataset.packed);
  const bytes = new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

// The open sections and the chosen curves live in the history entry, and so survive a reload.
const memory = { ...history.state };
const remember = changes => history.replaceState(Object.assign(memory, changes), "");

/** A table that can be filtered and sorted. It shows a page of rows, and prints them all. */
class Listing {
  constructor(element, rows, decorate = () => {}) {
    Object.assign(this, { rows, decorate, order: [...rows.keys()], limit: PAGE_ROWS });
    [this.body, this.filter, this.status, this.more] =
      ["tbody", "input", "output", ".more"].map(selector => element.querySelector(selector));
    this.headers = all("th", element);
    this.filter.addEventListener("input", () => this.show(PAGE_ROWS));
    this.more.addEventListener("click", () => this.show(this.limit * 4));
    for (const header of this.headers) header.addEventListener("click", () => this.sort(header));
    this.show();
  }

  /** `key=value` matches one column exactly, and any other word matches part of any cell. */
  matcher(term) {
    const [, name, wanted] = term.match(/^([^=]+)=(.*)$/) ?? [];
    const names = ({ dataset: { key }, textContent }) =>
      [key, key.split(".").pop(), textContent.replaceAll(" ", "_")].map(own => own.toLowerCase());
    const column = this.headers.findIndex(header => names(header).includes(name));
    if (column < 0) return row => row.some(text => text.toLowerCase().includes(term));
    return row => row[column].toLowerCase() === wanted || Listing.number(row[column]) === Listing.number(wanted);
  }

  static number(text) {
    return text === "never" ? Infinity : text ? Number(text.replaceAll(",", "")) : NaN;
  }

  sort(header) {
    const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of this.headers) other.removeAttribute("aria-sort");
    header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    const texts = this.rows.map(row => row[header.cellIndex]), numbers = texts.map(Listing.number);
    this.order.sort((a, b) => {
      if (!texts[a] || !texts[b]) return !texts[a] - !texts[b]; // Blanks last.
      if (isNaN(numbers[a]) || isNaN(numbers[b])) return sign * texts[a].localeCompare(texts[b], "en", { numeric: true });
      return sign * (numbers[a] - numbers[b]) || 0;
    });
    this.show();
  }

  show(limit = this.limit) {
    const terms = this.filter.value.toLowerCase().replace(/\s*=\s*/g, "=").split(/\s+/).filter(Boolean);
    const tests = terms.map(term => this.matcher(term));
    const found = this.order.filter(i => tests.every(test => test(this.rows[i])));
    this.body.replaceChildren();
    for (const i of found.slice(0, limit)) {
      const row = this.body.appendChild(make("tr"));
      row.append(...this.rows[i].map(textContent => make("td", { textContent })));
      this.decorate(row, i);
    }
    this.limit = limit;
    this.more.hidden = found.length <= limit;
    this.status.value = `${Math.min(found.length, limit).toLocaleString("en")} of ${this.rows.length.toLocaleString("en")} rows`;
  }
}

async function setUpTables() {
  const listings = await Promise.all(all(".listing[id]").map(async element => {
    const written = all("tbody tr", element).map(row => [...row.cells].map(cell => cell.textContent));
    return new Listing(element, element.dataset.packed ? await unpack(element).json() : written);
  }));
  addEventListener("beforeprint", () => listings.forEach(listing => listing.show(Infinity)));
  addEventListener("afterprint", () => listings.forEach(listing => listing.show(PAGE_ROWS)));
}

function traces(plot, row, label, place) {
  const restore = (steps, floor) => {
    let level = 0;
    return steps[plot.own[row]].map(step => floor + plot.scale * (level += step));
  };
  const mean = restore(plot.mean, plot.floor), half = restore(plot.half, 0);
  const colour = COLOURS[place % COLOURS.length];
  const dash = DASHES[Math.floor(place / COLOURS.length) % DASHES.length];
  const shared = { x: plot.x, mode: "lines", legendgroup: row };
  const edge = sign => ({
    ...shared, y: mean.map((y, i) => y + sign * half[i]), line: { width: 0 }, hoverinfo: "skip", showlegend: false,
  });
  return [
    edge(-1),
    { ...edge(1), fill: "tonexty", fillcolor: `${colour}2e` },
    { ...shared, y: mean, name: plainText(label), line: { color: colour, dash }, hovertemplate: "%{y:.4~g}" },
  ];
}

// Plotly reads tags in its labels, and a user's text must stay text.
const plainText = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

async function setUpChooser() {
  const section = document.getElementById("chooser");
  const [data, library] = await Promise.all([unpack(section).json(), unpack(document.getElementById("library")).text()]);
  document.head.append(make("script", { textContent: library }));
  const remembered = memory.chosen?.map(label => data.labels.indexOf(label)).filter(row => row >= 0);
  const chosen = new Set(remembered ?? data.chosen);
  const canvases = data.plots.map(plot => {
    const figure = section.querySelector(".plots").appendChild(make("figure"));
    figure.append(make("div"), make("figcaption", { textContent: plot.caption }));
    return figure.firstChild;
  });
  const draw = () => data.plots.forEach((plot, i) => Plotly.react(
    canvases[i],
    [...chosen].flatMap((row, place) => plot.own[row] < 0 ? [] : traces(plot, row, data.labels[row], place)),
    {
      title: { text: plainText(plot.name), font: { size: 15 } },
      xaxis: { title: { text: plot.unit } },
      yaxis: { title: { text: "return" }, zeroline: false },
      legend: { orientation: "h", y: -0.2, yanchor: "top" },
      margin: { l: 55, r: 10, t: 50, b: 45 },
      hoverlabel: { namelength: -1 },
      showlegend: true,
      height: 360 + 20 * Math.min(chosen.size, 8),
      width: canvases[i].clientWidth || 640,
    },
    { displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]] },
  ));
  const changed = () => {
    remember({ chosen: [...chosen].map(row => data.labels[row]) });
    draw();
  };
  const listing = new Listing(section.querySelector(".listing"), data.rows, (element, row) => {
    const box = make("input", { type: "checkbox", checked: chosen.has(row) });
    box.setAttribute("aria-label", data.labels[row]);
    box.addEventListener("change", () => {
      chosen[box.checked ? "add" : "delete"](row);
      changed();
    });
    const label = make("label"), cell = element.cells[0];
    label.append(box, " ", cell.textContent);
    cell.replaceChildren(label);
  });
  section.querySelector(".clear").addEventListener("click", () => {
    chosen.clear();
    listing.show();
    changed();
  });
  new ResizeObserver(() => requestAnimationFrame(draw)).observe(section);
  draw();
}

function setUpPlaces() {
  const folds = all("details"), links = all("nav a");
  const target = link => document.getElementById(link.hash.slice(1));
  const reveal = link => target(link)?.closest("details")?.setAttribute("open", "");
  const opened = () => folds.filter(fold => fold.open).map(fold => fold.id);
  const open = ids => folds.forEach(fold => { fold.open = ids.includes(fold.id); });
  if (memory.open) open(memory.open);
  else reveal(location);
  const save = () => remember({ open: opened() });
  for (const fold of folds) fold.addEventListener("toggle", save);
  for (const link of links) link.addEventListener("click", () => reveal(link));
  addEventListener("hashchange", () => {
    reveal(location);
    save();
  });

  const mark = () => {
    const isRead = place => place.open !== false && place.getBoundingClientRect().top < innerHeight / 2;
    const current = links.findLast(link => isRead(target(link))) ?? links[0];
    if (current.hasAttribute("aria-current")) return;
    for (const link of links) link.removeAttribute("aria-current");
    current.setAttribute("aria-current", "location");
    current.parentNode.scrollLeft = current.offsetLeft - 40;
  };
  addEventListener("scroll", mark, { passive: true });
  mark();

  let before;
  addEventListener("beforeprint", () => {
    before ??= opened();
    open(folds.map(fold => fold.id));
  });
  addEventListener("afterprint", () => {
    open(before);
    before = undefined;
  });
}

function setUpFigures() {
  const dialog = document.querySelector("dialog");
  dialog.addEventListener("click", () => dialog.close());
  for (const button of all(".enlarge")) {
    button.addEventListener("click", () => {
      const { src, alt } = button.querySelector("img");
      Object.assign(dialog.querySelector("img"), { src, alt });
      dialog.showModal();
    });
  }
  // Downloads come from the page itself, so that they work wherever it is sent.
  for (const link of all("a[data-packed], a[data-image]")) {
    link.addEventListener("click", async event => {
      event.preventDefault();
      const href = link.dataset.packed
        ? URL.createObjectURL(await unpack(link).blob())
        : link.closest("figure").querySelector("img").src;
      make("a", { href, download: decodeURIComponent(link.pathname.split("/").pop()) }).click();
    });
  }
}

setUpPlaces();
setUpFigures();
Promise.all([setUpTables(), setUpChooser()]).then(() => document.body.classList.add("ready"));
