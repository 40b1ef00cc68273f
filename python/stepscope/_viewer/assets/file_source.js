// The answers that a single file brings with it.
/** @import { Fields, Heat, Overview, Place, Plot, Selection, Sheet, Source, Strip, Timeline, Tree } from "./data.js" */

/**
 * @typedef {object} HeldSheet
 * @property {Place} place
 * @property {Sheet} sheet
 * @property {Strip} strip
 * @property {Plot[]} plots
 * @property {Heat | null} heat
 * @property {Tree} tree
 * @property {Record<number, {selection: Selection, timeline: Timeline, tree: Tree}>} steps
 */

/** @param {HeldSheet} held @returns {[number, string][]} the rows whose keys are known */
function knownKeys({ strip, steps }) {
  /** @type {[number, string][]} */
  const known = Object.values(steps).map(({ selection }) => [selection.first, selection.first_key]);
  strip.keys.forEach((key, index) => {
    known.push([strip.first + index * strip.width, key], [
      strip.peak_rows[index],
      strip.peak_keys[index],
    ]);
  });
  return known;
}

/** @template T @param {T[]} items @param {(item: T) => number} distance */
function closest(items, distance) {
  return items.reduce((best, item) => (distance(item) < distance(best) ? item : best), items[0]);
}

/** @param {HeldSheet} held @param {string} what @param {Fields} fields */
function answer(held, what, fields) {
  const [first, end] = [Number(fields.first ?? 0), Number(fields.end ?? held.sheet.rows)];
  const step = end === first + 1 || held.sheet.rows === 0 ? held.steps[first] : undefined;
  switch (what) {
    case "sheet":
    case "plots":
    case "heat":
      return held[what];
    case "strip": {
      const known = knownKeys(held);
      const near = (/** @type {number} */ row) =>
        closest(known, ([own]) => Math.abs(own - row))?.[1];
      return { ...held.strip, ends: [near(first), near(end - 1)] };
    }
    case "selection":
    case "timeline":
      return step?.[what];
    case "tree":
      return fields.first == null ? held.tree : step?.tree;
    case "locate": {
      const wanted = String(fields.key);
      const distance = (/** @type {string} */ key) =>
        key === wanted ? -1 : Math.abs(parseInt(key) - parseInt(wanted));
      return isNaN(parseInt(wanted))
        ? null
        : closest(knownKeys(held), ([, key]) => distance(key))?.[0];
    }
    case "next_slow": {
      const slow = held.strip.peak_rows.filter((_, index) =>
        held.strip.peak_ns[index] > held.sheet.slow_ns
      );
      const from = Number(fields.row);
      return fields.forward ? slow.find((row) => row > from) : slow.findLast((row) => row < from);
    }
  }
}

/** @implements {Source} */
export class FileSource {
  canFollow = false;

  /** @param {{overview: Overview, text_report: string, sheets: HeldSheet[]}} contents */
  constructor(contents) {
    this.contents = contents;
  }

  /** @param {Fields} place */
  #find({ attempt, rank, name }) {
    return this.contents.sheets.find(({ place }) =>
      place.attempt === attempt && place.rank === rank && place.name === name
    );
  }

  /** @type {Source["ask"]} */
  ask = (what, fields) => {
    const { overview, text_report } = this.contents;
    const held = this.#find(fields);
    const found = what === "overview"
      ? overview
      : what === "text_report"
      ? text_report
      : held && answer(held, what, fields);
    if (what === "sheet" && !found) {
      return Promise.reject(
        new Error("This file does not hold those steps; stepscope view has them all."),
      );
    }
    return Promise.resolve(/** @type {any} */ (found ?? null));
  };

  /** @param {Place} place */
  heldSteps(place) {
    return Object.values(this.#find(place)?.steps ?? {}).map((step) => step.selection).filter(
      Boolean,
    );
  }
}
