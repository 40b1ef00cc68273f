// Users' text reaches the page as text nodes only.

/** @typedef {Node | string | false | null | undefined} Child */

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** @param {string} id */
export function canvasById(id) {
  return /** @type {HTMLCanvasElement} */ (document.getElementById(id));
}

/** @template {Element} E @param {E} element @param {Child[]} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child != null && child !== false));
  return element;
}

/** @param {string} tag  such as "span.muted" @param {Child[]} children */
export function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/** @param {string} tag @param {() => void} action @param {Child[]} children */
export function button(tag, action, ...children) {
  const element = make(tag, ...children);
  element.onclick = action;
  return element;
}

/** @param {string} colour */
export function swatch(colour) {
  const element = make("span.swatch");
  element.style.background = colour;
  return element;
}

/** @param {Child[]} cells */
export function tableRow(cells) {
  const row = make("tr", ...cells.map((cell) => make("td", cell)));
  row.title = row.firstElementChild?.textContent ?? "";
  return row;
}

/** @param {string[]} heads @param {Child[][]} rows */
export function table(heads, rows) {
  const head = make("thead", make("tr", ...heads.map((text) => make("th", text))));
  return make("table", head, make("tbody", ...rows.map(tableRow)));
}

/** @returns {(...inputs: unknown[]) => boolean} whether its inputs differ from those of the last call */
export function changeDetector() {
  /** @type {unknown[] | null} */
  let last = null;
  return (...inputs) => {
    const before = last;
    last = inputs;
    return before === null || inputs.some((input, index) => input !== before[index]);
  };
}

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {string} title
 * @param {[Child, Child][]} rows
 */
export function showTooltip(at, title, rows) {
  const lines = rows.map(([name, value]) =>
    make("div.row", make("span.muted", name), make("span", value))
  );
  const tooltip = fill(byId("tooltip"), make("b", title), ...lines);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const place = (
    /** @type {number} */ from,
    /** @type {number} */ size,
    /** @type {number} */ room,
  ) => `${Math.max(from + 14 + size > room ? from - 14 - size : from + 14, 0)}px`;
  tooltip.style.top = place(at.clientY, tooltip.offsetHeight, innerHeight);
  tooltip.style.left = place(at.clientX, tooltip.offsetWidth, innerWidth);
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
