const DASHES = ["solid", "dash", "dot", "dashdot"];
const PANEL = { width: 380, height: 290, gap: 75 },
  LEGEND_LINE = 19,
  LETTER_WIDTH = 7.5,
  SAVED_WIDTH = 900;

/** Any series, for any configurations. `slots` holds a row for each colour, or null if it is free. */
class Chooser {
  constructor(section, data) {
    Object.assign(this, data, { section, canvas: section.querySelector(".canvas") });
    const linked = view
      .get("curves")
      ?.split(",")
      .map(id => this.ids.indexOf(id));
    this.slots = linked?.map(row => (row < 0 ? null : row)) ?? this.chosen;
    this.menu = section.querySelector("select");
    const labels = new Map(this.outlines.map(outline => [outline.series, outline.label]));
    this.menu.append(
      ...[...labels].map(
        ([series, label]) => new Option(label, series, false, series === view.get("series")),
      ),
    );
    this.menu.addEventListener("change", () => {
      view.set("series", this.menu.value);
      view.set("zoom", null);
      this.draw();
    });

    const box = row => `<input type="checkbox" value="${row}" aria-label="Show this curve">`;
    this.listing = new Listing(section.querySelector(".listing"), this.layout, this.rows, box);
    new MutationObserver(() => this.tick()).observe(this.listing.element, {
      childList: true,
      subtree: true,
    });
    section.addEventListener("change", ({ target }) => {
      if (target.type === "checkbox") this.choose(Number(target.value), target.checked);
    });
    section.querySelector(".clear").addEventListener("click", () => this.show([]));
    for (const link of all("[data-format]", section))
      link.addEventListener("click", () => this.save(link.dataset.format));
    new ResizeObserver(() =>
      requestAnimationFrame(() => this.canvas.clientWidth === this.width || this.draw()),
    ).observe(section);
  }

  choose(row, isChosen) {
    const slots = this.slots.map(own => (own === row ? null : own));
    if (isChosen) slots[[...slots, null].indexOf(null)] = row;
    this.show(slots);
  }

  show(slots) {
    this.slots = slots;
    view.set("curves", slots.map(row => this.ids[row] ?? "").join(","));
    this.tick();
    this.draw();
  }

  tick() {
    for (const box of all("[type=checkbox]", this.section)) {
      const slot = this.slots.indexOf(Number(box.value));
      box.checked = slot >= 0;
      box.style.accentColor = this.colours[slot % this.colours.length] ?? "";
    }
  }

  get panels() {
    return this.outlines.filter(outline => outline.series === this.menu.value);
  }

  /** Each chosen row's label has only the settings that differ. The others are `shared`. */
  lines() {
    const { keys, headings, pinned } = this.layout,
      rows = this.slots.filter(row => row !== null);
    const differs = i =>
      rows.length === 1 || rows.some(row => this.rows[row][i] !== this.rows[rows[0]][i]);
    const label = (row, isWanted) =>
      keys
        .slice(0, pinned)
        .flatMap((key, i) =>
          isWanted(i) ? [(key === "arm" ? "" : `${headings[key]} = `) + this.rows[row][i]] : [],
        )
        .join(", ");
    const lines = rows.map(row => ({
      row,
      slot: this.slots.indexOf(row),
      label: label(row, differs) || "baseline",
    }));
    return { lines, shared: rows.length ? label(rows[0], i => !differs(i)) : "" };
  }

  /** The x, mean, low and high of each point at which a configuration has a reading. */
  static points(panel, row) {
    panel.values ??= new Float32Array(decode(panel.bands).buffer);
    const place = panel.rows.indexOf(row),
      size = panel.x.length;
    const value = (part, i) =>
      Number(panel.values[(part * panel.rows.length + place) * size + i].toPrecision(5));
    const points =
      place < 0 ? [] : panel.x.map((x, i) => [x, value(0, i), value(1, i), value(2, i)]);
    return points.filter(([, mean]) => isFinite(mean));
  }

  traces({ row, slot }, name, axes, points) {
    const colour = this.colours[slot % this.colours.length];
    const dash = DASHES[Math.floor(slot / this.colours.length) % DASHES.length];
    const along = part => ({
      ...axes,
      x: points.map(own => own[0]),
      y: points.map(own => own[part]),
      showlegend: false,
    });
    const edge = part => ({ ...along(part), mode: "lines", line: { width: 0 }, hoverinfo: "skip" });
    const mode = points.length < 10 ? "lines+markers" : "lines";
    return [
      edge(2),
      { ...edge(3), fill: "tonexty", fillcolor: `${colour}2e` },
      {
        ...along(1),
        mode,
        name,
        legendgroup: row,
        line: { color: colour, dash },
        hovertemplate: "%{y:.4~g}",
      },
    ];
  }

  /** One figure, whose height grows with its legend, so that nothing is cut. */
  figure(width) {
    const { panels } = this,
      { lines, shared } = this.lines();
    const room = Math.floor((width - 140) / LETTER_WIDTH);
    const piece = new RegExp(
      [", |$", " ", ""].map(end => `.{1,${room}}(?:${end})`).join("|"),
      "gs",
    );
    const wrap = text => text.match(piece).map(plainText);
    const names = lines.map(line => wrap(line.label)),
      heading = shared ? wrap(`All with ${shared}`) : [];
    const columns = Math.max(Math.min(Math.floor(width / PANEL.width), panels.length), 1);
    const rows = Math.ceil(panels.length / columns);
    const below = 65 + LEGEND_LINE * (names.flat().length + heading.length);
    const inner = rows * (PANEL.height + PANEL.gap) - PANEL.gap + below;
    const domains = i => {
      const gap = PANEL.gap / width;
      const left = ((i % columns) * (1 + gap)) / columns;
      const top = 1 - (Math.floor(i / columns) * (PANEL.height + PANEL.gap)) / inner;
      return {
        x: [left, Math.min(left + (1 + gap) / columns - gap, 1)],
        y: [top - PANEL.height / inner, top],
      };
    };
    const layout = {
      width,
      height: inner + 45,
      margin: { l: 60, r: 20, t: 45, b: 0 },
      legend: {
        x: 0,
        y: (below - 50) / inner,
        yanchor: "top",
        tracegroupgap: 0,
        itemclick: false,
        itemdoubleclick: false,
        title: { text: heading.join("<br>") },
      },
      showlegend: true,
      annotations: [],
      hoverlabel: { namelength: -1 },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A swipe must scroll.
    };
    const zoom = new URLSearchParams(view.get("zoom") ?? ""),
      range = axis => zoom.get(axis)?.split("~").map(Number);
    const data = panels.flatMap((panel, i) => {
      const [x, y] = ["x", "y"].map(axis => axis + (i ? i + 1 : "")),
        [xAxis, yAxis] = [x, y].map(own => own.replace(/^./, "$&axis"));
      layout[xAxis] = {
        title: { text: panel.unit, standoff: 4 },
        anchor: y,
        domain: domains(i).x,
        range: range(xAxis),
        zeroline: false,
      };
      layout[yAxis] = {
        title: { text: i % columns ? "" : plainText(panel.label) },
        anchor: x,
        domain: domains(i).y,
        range: range(yAxis),
        zeroline: false,
      };
      layout.annotations.push({
        text: plainText(panel.environment),
        xref: `${x} domain`,
        yref: `${y} domain`,
        x: 0.5,
        y: 1,
        yanchor: "bottom",
        showarrow: false,
        font: { size: 14 },
      });
      const traces = lines.flatMap((line, j) =>
        this.traces(
          line,
          names[j].join("<br>"),
          { xaxis: x, yaxis: y },
          Chooser.points(panel, line.row),
        ),
      );
      return traces.length ? traces : [{ xaxis: x, yaxis: y, x: [], y: [] }];
    });
    for (const { row } of lines) {
      const first = data.find(trace => trace.legendgroup === row && trace.x.length);
      if (first) first.showlegend = true;
    }
    return { data, layout };
  }

  async draw() {
    this.width = this.canvas.clientWidth;
    const { data, layout } = this.figure(this.width || SAVED_WIDTH);
    const absent = this.lines().lines.filter(line =>
      this.panels.every(panel => !Chooser.points(panel, line.row).length),
    );
    const captions = [...new Set(this.panels.flatMap(panel => panel.remarks))];
    if (absent.length)
      captions.push(`Not logged for: ${absent.map(line => line.label).join("; ")}.`);
    this.section.querySelector(".caption").textContent = captions.join(" ");
    await Plotly.react(this.canvas, data, layout, {
      displaylogo: false,
      modeBarButtons: [["zoom2d", "pan2d", "autoScale2d"]],
      doubleClick: "autosize",
    });
    this.canvas.removeAllListeners("plotly_relayout");
    this.canvas.on("plotly_relayout", () => {
      const zoomed = Object.entries(this.canvas.layout).filter(
        ([name, axis]) => /^[xy]axis/.test(name) && !axis.autorange,
      );
      view.set(
        "zoom",
        zoomed
          .map(([name, { range }]) => `${name}=${range.map(end => end.toPrecision(5)).join("~")}`)
          .join("&")
          .replaceAll("+", "") || null,
      );
    });
  }

  csv() {
    const { keys, pinned } = this.layout,
      { panels } = this;
    const text = cell =>
      `"${(/^\s*[=+@-]/.test(cell) && isNaN(cell) ? `'${cell}` : cell).replaceAll('"', '""')}"`;
    const head = [
      "environment",
      ...keys.slice(0, pinned),
      "series",
      "unit",
      "x",
      "mean",
      "low",
      "high",
    ].map(text);
    const body = panels.flatMap(panel =>
      this.lines().lines.flatMap(({ row }) => {
        const about = [
          panel.environment,
          ...this.rows[row].slice(0, pinned),
          panel.series,
          panel.unit,
        ].map(text);
        return Chooser.points(panel, row).map(point => [
          ...about,
          ...point.map(value => (isFinite(value) ? value : "")),
        ]);
      }),
    );
    return csvFile([head, ...body].map(line => `${line.join(",")}\n`).join(""));
  }

  async save(format) {
    const name = `chosen_${this.menu.value}.${format}`,
      figure = this.figure(SAVED_WIDTH),
      { width, height } = figure.layout;
    if (format === "csv") return save(name, this.csv());
    const image = await Plotly.toImage(figure, {
      format: format === "png" ? "png" : "svg",
      width,
      height,
      scale: format === "png" ? 3 : 1,
    });
    if (format !== "pdf") return save(name, image);
    // The browser makes the PDF, of a page that is the figure alone, so it stays a vector drawing.
    const sheet = make("div", { id: "sheet" }),
      picture = make("img", { src: image, width, height });
    sheet.append(
      make("style", { textContent: `@page { size: ${width}px ${height + 2}px; margin: 0 }` }),
      picture,
    );
    document.body.append(sheet);
    await picture.decode();
    addEventListener("afterprint", () => sheet.remove(), { once: true });
    print();
  }
}

async function setUpChooser() {
  const section = document.getElementById("chooser");
  const [data, script] = await Promise.all([
    unpack(section).json(),
    unpack(document.getElementById("plot-script")).text(),
  ]);
  document.head.append(make("script", { textContent: script }));
  await new Chooser(section, data).draw();
}
