const toNumber = text =>
  text === "never" ? Infinity : text ? Number(text.replaceAll(",", "")) : NaN;
const ORDERINGS = {
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
};

/** Reads a filter such as `mean>150 tau=1,8 acrobot`, for rows of text under these keys. */
class Filter {
  constructor({ keys, headings }) {
    Object.assign(this, { keys, headings });
    this.names = new Map();
    for (const spell of [key => key.split(".").pop(), key => headings[key], key => key]) {
      for (const key in headings) this.names.set(Filter.plain(spell(key)), key);
    }
    const spaced = [...this.names.keys()]
      .filter(name => name.includes(" "))
      .sort((a, b) => b.length - a.length);
    const name = [
      ...spaced.map(own => own.replace(/[^\p{L}\p{N} ]/gu, "[\\s\\S]")),
      "[^\\s<>=!]+",
    ].join("|");
    this.term = new RegExp(`(${name})\\s*(?:([<>!]=|[<>=])\\s*("[^"]*"|\\S*))?`, "g");
  }

  static plain(text) {
    return text.toLowerCase().replaceAll("_", " ").replaceAll("−", "-");
  }

  /** A test of a row, and the names in the filter that the table lacks. */
  read(text) {
    const unknown = [];
    const terms = [...text.toLowerCase().replace(/,\s+/g, ",").matchAll(this.term)];
    const tests = terms.map(([, written, operator, wanted]) => {
      const name = Filter.plain(written);
      if (!operator)
        return row => this.names.has(name) || row.some(cell => Filter.plain(cell).includes(name));
      const key =
        this.names.get(name) ?? [...this.names].find(([own]) => own.startsWith(name))?.[1];
      if (!key) unknown.push(written);
      const holds = Filter.condition(operator, Filter.plain(wanted.replaceAll('"', "")));
      return row => !wanted || (key && this.values(row, key).some(holds));
    });
    return { test: row => tests.every(test => test(row)), unknown };
  }

  static condition(operator, wanted) {
    if (operator in ORDERINGS) return cell => ORDERINGS[operator](toNumber(cell), toNumber(wanted));
    const choices = [wanted, ...wanted.split(/,(?![^[]*\])/)];
    const isChosen = cell =>
      choices.some(own => Filter.plain(cell) === own || toNumber(cell) === Number(own || NaN));
    return cell => isChosen(cell) === (operator === "=");
  }

  /** A table of effects has no column for a swept key. A row names it as changed, or as a case. */
  values(row, key) {
    const cell = name => row[this.keys.indexOf(name)];
    if (this.keys.includes(key)) return [cell(key)];
    const where = cell("where") ?? "",
      prefix = key === "arm" ? "" : `${this.headings[key]} = `;
    if (cell("key") === key) return [cell("value") ?? ""];
    return where.startsWith(prefix) ? [where.slice(prefix.length)] : [];
  }
}
