// What the pointer and the keys can do.
/** @import { Place, Rows } from "./data.js" */
/** @import { Model } from "./model.js" */
import { clamp } from "./format.js";

const FEWEST_ROWS = 4;
const SHORTEST_PART = 50;

/** @param {Model} model @param {number} first @param {number} size */
function showRows(model, first, size) {
  const count = model.rowCount;
  const rows = clamp(Math.round(size), FEWEST_ROWS, count);
  const from = clamp(Math.round(first), 0, count - rows);
  model.set({ view: rows >= count ? null : { first: from, end: from + rows } });
}

/** @param {Model} model @param {number} factor  of the rows in view @param {number} [around] */
export function zoom(model, factor, around) {
  const { first, end } = model.view;
  const pinned = (model.selected.first + model.selected.end) / 2;
  const centre = around ?? (pinned >= first && pinned <= end ? pinned : (first + end) / 2);
  const size = (factor > 1 ? Math.ceil : Math.floor)((end - first) * factor);
  showRows(model, centre - (centre - first) * Math.max(size, FEWEST_ROWS) / (end - first), size);
}

/** @param {Model} model @param {number} share  of the view */
export function pan(model, share) {
  const { first, end } = model.view;
  showRows(
    model,
    first + Math.sign(share) * Math.ceil(Math.abs(share) * (end - first)),
    end - first,
  );
}

/** @param {Model} model @param {Rows} rows */
export function zoomTo(model, rows) {
  const size = Math.max(1.2 * (rows.end - rows.first), rows.end - rows.first > 1 ? 0 : 60);
  showRows(model, (rows.first + rows.end - size) / 2, size);
}

/** Both rows are included, in either order. @param {Model} model @param {number} from @param {number} to */
export function select(model, from, to = from) {
  if (model.rowCount === 0) return;
  const [a, b] = [from, to].map((row) => clamp(Math.floor(row), 0, model.rowCount - 1));
  const { first, end } = model.view;
  model.notice = "";
  model.set({ selected: { first: Math.min(a, b), end: Math.max(a, b) + 1 }, part: null });
  if (b < first || b >= end) showRows(model, b - (end - first) / 2, end - first);
}

/** @param {Model} model @param {number} by @param {boolean} extend */
export function move(model, by, extend) {
  const { first, end } = model.selected;
  if (!extend) select(model, by < 0 ? first + by : end - 1 + by);
  else if (by < 0) select(model, end - 1, first + by);
  else select(model, first, end - 1 + by);
}

/** @param {Model} model @param {boolean} forward */
export function nextSlow(model, forward) {
  model.run(async () => {
    const ask = (/** @type {number} */ row) =>
      model.source.ask("next_slow", { ...model.place, row, forward: Number(forward) });
    const row = await ask(forward ? model.selected.end - 1 : model.selected.first) ??
      await ask(forward ? 0 : model.rowCount);
    if (row == null) model.say("No step is slow.");
    else select(model, row);
  });
}

/** @param {Model} model @param {string} text  such as "7" or "100-200" */
export function goTo(model, text) {
  model.run(async () => {
    const match = /^\s*(-?\d+)\s*(?:-\s*(-?\d+)\s*)?$/.exec(text);
    const rows = match && await model.locate(model.place, [match[1], match[2] ?? match[1]]);
    if (!rows) return model.say("A step is written like 7, and a range like 100-200.");
    select(model, rows.first, rows.end - 1);
  });
}

/** @param {Model} model @param {Partial<Place>} changes @param {string} [key]  of the step to pin */
export function openPlace(model, changes, key) {
  const keys = changes.name === undefined ? model.keys : {};
  model.notice = "";
  model.run(() =>
    model.open({ ...model.place, ...changes }, key ? { ...keys, selected: [key] } : keys)
  );
}

/** @param {Model} model @param {number} by */
export function nextRank(model, by) {
  const rank = model.ranks[model.ranks.indexOf(model.place.rank) + by];
  if (rank !== undefined) openPlace(model, { rank });
}

/** @param {Model} model @param {number} index */
export function showFinding(model, index) {
  const finding = model.overview.findings[index];
  if (!finding) return;
  model.run(async () => {
    model.state.finding = index;
    const { attempt, rank } = finding;
    await model.open({ attempt, rank, name: finding.step_name ?? model.place.name }, {});
    const marks = model.data.sheet?.marks[index] ?? [];
    const row = model.data.sheet?.worst_rows[index];
    if (row == null) return select(model, model.rowCount - 1);
    select(model, row);
    zoomTo(model, { first: marks[0][0], end: marks[marks.length - 1][1] });
  });
}

/** @param {Model} model */
export function partOf(model) {
  return model.state.part ?? { from: 0, until: Math.max(model.data.timeline?.length ?? 0, 1) };
}

/** @param {Model} model @param {number} from @param {number} length */
export function showPart(model, from, length) {
  const whole = model.data.timeline?.length ?? 0;
  const shown = Math.max(length, SHORTEST_PART);
  const start = clamp(from, 0, whole - shown);
  model.set({ part: shown >= whole ? null : { from: start, until: start + shown } });
}

/** @param {Model} model @param {number} factor @param {number} around  as a share of the width */
export function zoomPart(model, factor, around = 0.5) {
  const { from, until } = partOf(model);
  const length = Math.max((until - from) * factor, SHORTEST_PART);
  showPart(model, from + around * (until - from - length), length);
}

/** @param {Model} model @param {number} share */
export function panPart(model, share) {
  const { from, until } = partOf(model);
  showPart(model, from + share * (until - from), until - from);
}
