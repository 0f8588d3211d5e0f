function goTo(id) {
  const place = document.getElementById(id);
  place?.closest("main > details")?.setAttribute("open", "");
  listings.forEach(listing => listing.fit()); // They take their room before the page scrolls.
  place?.scrollIntoView();
}

function setUpFolds() {
  const folds = all("main > details");
  const opened = () => folds.filter(fold => fold.open).map(fold => fold.id);
  const open = ids =>
    folds.forEach(fold => {
      fold.open = ids.includes(fold.id);
    });
  open(view.get("open")?.split(",") ?? []);
  goTo(view.get("at"));
  let beforePrinting;
  for (const fold of folds) {
    fold.addEventListener("toggle", () => {
      if (!beforePrinting) view.set("open", opened().join(",") || null);
      listings.forEach(listing => listing.fit());
    });
  }
  addEventListener("beforeprint", () => {
    beforePrinting ??= opened();
    open(folds.map(fold => fold.id));
  });
  addEventListener("afterprint", () => {
    open(beforePrinting);
    beforePrinting = undefined;
  });
}

function setUpLinks() {
  // A link within the page adds to the view. An address that is pasted in replaces it.
  for (const link of all("a[href^='#']")) {
    link.addEventListener("click", event => {
      event.preventDefault();
      const { table, filter } = link.dataset;
      listings.get(table)?.narrow(filter);
      view.set("at", link.hash.slice(1));
      goTo(link.hash.slice(1));
    });
  }
  addEventListener("hashchange", () => location.reload());
}

function followReader() {
  const links = all("nav a"),
    places = all("main [id]:is(section, details, figure, .listing)");
  const mark = () => {
    const isRead = place =>
      place.open !== false &&
      place.checkVisibility() &&
      place.getBoundingClientRect().top < innerHeight / 2;
    const section = (places.findLast(isRead) ?? places[0]).closest("main > *");
    const current = links.find(link => link.hash === `#${section.id}`);
    if (current.hasAttribute("aria-current")) return;
    for (const link of links) link.removeAttribute("aria-current");
    current.setAttribute("aria-current", "location");
    current.parentNode.scrollLeft = current.offsetLeft - 40;
  };
  const remember = () => {
    const distance = place => Math.abs(place.getBoundingClientRect().top - 50);
    const seen = places.filter(place => place.open !== false && place.checkVisibility());
    view.set("at", scrollY ? seen.reduce((a, b) => (distance(b) < distance(a) ? b : a)).id : null);
  };
  let pause;
  addEventListener(
    "scroll",
    () => {
      mark();
      clearTimeout(pause);
      pause = setTimeout(remember, 150);
    },
    { passive: true },
  );
  mark();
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
}

/** Downloads come from the page itself, so that they work wherever it is sent. */
function setUpDownloads() {
  for (const link of all("a[data-packed], a[data-image]")) {
    link.addEventListener("click", async event => {
      event.preventDefault();
      if (!link.dataset.packed)
        return save(link.download, link.closest("figure").querySelector("img").src);
      const file = await unpack(link).blob(),
        listing = listings.get(link.closest(".listing")?.dataset.name);
      save(
        link.download,
        listing ? await listing.part(file, link.download.split(".").pop()) : file,
      );
    });
  }
}

history.scrollRestoration = "manual";
setUpFolds();
setUpLinks();
setUpFigures();
setUpDownloads();
setUpTables()
  .then(setUpChooser)
  .then(() => {
    goTo(view.get("at"));
    followReader();
    document.body.classList.add("ready");
  });
