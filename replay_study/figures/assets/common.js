const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const decode = base64 => {
  const text = atob(base64);
  return new Uint8Array(text.length).map((_, i) => text.charCodeAt(i));
};

function unpack(element) {
  const packed = new Blob([decode(element.dataset.packed)]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip")));
}

// Plotly and DataTables read tags in their labels, and a user's text must stay text.
const plainText = text =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function save(name, content) {
  make("a", {
    href: content instanceof Blob ? URL.createObjectURL(content) : content,
    download: name,
  }).click();
}

// Excel reads UTF-8 only after a byte order mark.
const csvFile = text => new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text]);

/** The whole view lives in the address, so that a link or a reload shows the same thing. */
const view = {
  parse: hash =>
    new URLSearchParams(hash.includes("=") || !hash ? hash.slice(1) : `at=${hash.slice(1)}`),
  get: name => view.parse(location.hash).get(name),
  set(name, value) {
    const next = view.parse(location.hash);
    if (value === next.get(name)) return;
    if (value === null) next.delete(name);
    else next.set(name, value);
    history.replaceState(null, "", `#${next}`.replaceAll("%2C", ","));
  },
};
