// Step times, stacked by phase. Where steps share a bar it shows their mean, and the slowest of
// them as a thin line above it.
/** @import { Sheet, Strip } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { Child } from "./dom.js" */
import { select } from "./actions.js";
import { byId, canvasById, changeDetector, fill, make, showTooltip, swatch } from "./dom.js";
import { duration, number, roundStep, stepNumber, timeUnit } from "./format.js";
import { Painter, phaseColour, stackOrder } from "./paint.js";
import { bucketAt, listenOnAxis, StepAxis } from "./step_axis.js";

const HEIGHT = 224;
const MARK_ROWS = 4;
const MARK_HEIGHT = 5;
const BOTTOM = HEIGHT - 20;
const SNAP = 4;

/** @param {Strip} strip @param {number} index */
function meanOf(strip, index) {
  return strip.mean_ns.reduce((sum, times) => sum + (times[index] ?? 0), 0);
}

/** A few very slow steps must not flatten the rest. @param {Strip} strip @param {number[]} indexes @param {boolean} full */
function topOfScale(strip, indexes, full) {
  const means = indexes.map((index) => meanOf(strip, index)).sort((a, b) => a - b);
  const highest = indexes.reduce((most, index) => Math.max(most, strip.peak_ns[index]), 1);
  const usual = means[Math.floor(0.9 * (means.length - 1))] || highest;
  return 1.03 * (full ? highest : Math.min(highest, 3 * usual));
}

/** @param {Painter} painter @param {StepAxis} axis @param {number} most @param {(ns: number) => number} y */
function drawScale(painter, axis, most, y) {
  const [unit, size] = timeUnit(most);
  const step = roundStep(most / size / 5);
  for (let tick = 0; tick * step * size <= most; ++tick) {
    const level = y(tick * step * size);
    painter.box(painter.theme.line, axis.left, level, axis.right, level + 1);
    painter.text(
      tick ? `${number(tick * step)} ${unit}` : "0",
      painter.theme.muted,
      axis.left - 8,
      level,
      "right",
    );
  }
}

/** @param {Painter} painter @param {StepAxis} axis @param {Strip} strip */
function drawNumbers(painter, axis, strip) {
  const step = Math.max(roundStep(90 / axis.perRow), 1);
  const [low, high] = strip.ends.map(Number);
  const consecutive = high - low === axis.view.end - 1 - axis.view.first &&
    Number.isSafeInteger(high);
  const offset = consecutive ? low - axis.view.first : 0;
  for (
    let row = Math.ceil((axis.view.first + offset) / step) * step - offset;
    row < axis.view.end;
    row += step
  ) {
    const index = bucketAt(strip, row);
    if (index === null) continue;
    const x = axis.x((consecutive ? row : strip.first + index * strip.width) + 0.5);
    painter.box(painter.theme.muted, x, BOTTOM, x + 1, BOTTOM + 4);
    const label = consecutive ? String(row + offset) : stepNumber(strip.keys[index]);
    painter.text(
      label,
      painter.theme.muted,
      x,
      BOTTOM + 13,
      x > axis.right - 25 ? "right" : "center",
    );
  }
}

/** @param {Painter} painter @param {StepAxis} axis @param {Sheet} sheet @returns {number} their height */
function drawMarks(painter, axis, sheet) {
  const chosen = axis.model.state.finding;
  const marked = [...sheet.marks.keys()].filter((index) => sheet.marks[index].length > 0);
  const shown = marked.slice(0, MARK_ROWS);
  if (chosen !== null && marked.includes(chosen) && !shown.includes(chosen)) {
    shown[MARK_ROWS - 1] = chosen;
  }
  const pitch = 2 * MARK_HEIGHT + 2;
  shown.forEach((finding, line) => {
    const middle = line * pitch + MARK_HEIGHT + 1;
    const colour = chosen === null || chosen === finding
      ? painter.theme.warning
      : painter.theme.muted;
    painter.text(
      axis.model.overview.findings[finding]?.kind ?? "",
      colour,
      axis.left - 6,
      middle,
      "right",
      axis.left - 6,
    );
    painter.clipped(axis.left, axis.right, () => {
      for (const [first, end] of sheet.marks[finding]) {
        const margin = Math.max(3 - (end - first) * axis.perRow, 0) / 2;
        painter.box(
          colour,
          axis.x(first) - margin,
          middle - MARK_HEIGHT / 2,
          axis.x(end) + margin,
          middle + MARK_HEIGHT / 2,
        );
      }
    });
  });
  return shown.length * pitch;
}

/** @param {Painter} painter @param {StepAxis} axis @param {Sheet} sheet @param {Strip} strip */
function drawBars(painter, axis, sheet, strip) {
  const top = drawMarks(painter, axis, sheet) + 10;
  const bars = axis.visible(strip);
  const most = topOfScale(strip, bars.map(({ index }) => index), axis.model.state.fullScale);
  const y = (/** @type {number} */ ns) => BOTTOM - Math.min(ns / most, 1) * (BOTTOM - top);
  const order = stackOrder(sheet.phases).filter((phase) => strip.mean_ns[phase]?.length);
  drawScale(painter, axis, most, y);
  painter.clipped(axis.left, axis.right, () => {
    for (const { index, left, right } of bars) {
      let sum = 0;
      for (const phase of order) {
        const time = strip.mean_ns[phase][index];
        painter.box(
          phaseColour(phase),
          left,
          y(sum + time),
          right - left > 5 ? right - 1 : right,
          y(sum),
        );
        sum += time;
      }
    }
    for (const { index, left, right } of bars) {
      const peak = strip.peak_ns[index];
      const slow = peak > sheet.slow_ns;
      const x = axis.x(strip.peak_rows[index] + 0.5);
      const colour = phaseColour(strip.peak_phases[index]);
      if (strip.width > 1) {
        painter.box(
          colour,
          slow ? x - 1 : left,
          y(peak),
          slow ? x + 1 : right,
          y(meanOf(strip, index)),
          slow ? 1 : 0.3,
        );
      }
      if (peak > most) painter.text("▲", painter.theme.warning, x, top - 4, "center");
    }
  });
  drawNumbers(painter, axis, strip);
}

/** A slow step is easy to hit, however thin it is. @param {Model} model @param {Strip} strip @param {number} row */
function bucketNear(model, strip, row) {
  const under = bucketAt(strip, row);
  if (under === null) return null;
  const reach = Math.floor(
    SNAP / (new StepAxis(model, canvasById("strip").clientWidth).perRow * strip.width),
  );
  let best = under;
  for (
    let index = Math.max(under - reach, 0);
    index <= Math.min(under + reach, strip.count - 1);
    ++index
  ) {
    if (strip.peak_ns[index] > Math.max(strip.peak_ns[best], model.data.sheet?.slow_ns ?? 0)) {
      best = index;
    }
  }
  return best;
}

/** @param {Model} model @param {number} row @param {PointerEvent} event */
function hover(model, row, event) {
  const { strip, sheet } = model.data;
  const index = strip && bucketNear(model, strip, row);
  if (!strip || !sheet || index == null) return;
  const peak = strip.peak_rows[index];
  /** @type {[Child, Child][]} */
  const rows = [];
  if (strip.width > 1) {
    const count = Math.min(strip.width, sheet.rows - strip.first - index * strip.width);
    rows.push([`mean of ${number(count)} steps here`, duration(meanOf(strip, index))]);
  }
  for (const phase of stackOrder(sheet.phases).reverse()) {
    const time = strip.mean_ns[phase]?.[index];
    if (time) {
      rows.push([make("span", swatch(phaseColour(phase)), sheet.phases[phase]), duration(time)]);
    }
  }
  const has = (/** @type {[number, number][]} */ marks) =>
    marks.some(([first, end]) => first <= peak && peak < end);
  if (has(sheet.warm_up)) rows.push(["part of", "the warm-up"]);
  sheet.marks.forEach((marks, finding) =>
    has(marks) && rows.push(["finding", model.overview.findings[finding]?.kind])
  );
  showTooltip(
    event,
    `${model.place.name} ${stepNumber(strip.peak_keys[index])}: ${duration(strip.peak_ns[index])}`,
    rows,
  );
}

/** @param {Model} model @returns {() => void} */
export function stepStrip(model) {
  const canvas = canvasById("strip");
  const legendChanged = changeDetector();
  listenOnAxis(model, canvas, (row, event) => hover(model, row, event), (row) => {
    const { strip } = model.data;
    const index = strip && bucketNear(model, strip, row);
    select(model, strip && index != null ? strip.peak_rows[index] : row);
  });
  return () => {
    const { sheet, strip } = model.data;
    const painter = new Painter(canvas, sheet?.rows === 0 ? 48 : HEIGHT);
    if (sheet?.rows === 0) {
      painter.text("This run has no steps.", painter.theme.muted, painter.width / 2, 20, "center");
    }
    if (!sheet?.rows || !strip) return;
    const axis = new StepAxis(model, painter.width);
    drawBars(painter, axis, sheet, strip);
    axis.drawCursors(painter, 0, BOTTOM);
    const shown = stackOrder(sheet.phases).filter((phase) => strip.mean_ns[phase]?.length);
    if (legendChanged(shown.map((phase) => sheet.phases[phase]).join())) {
      fill(
        byId("legend"),
        ...shown.map((phase) => make("span.cut", swatch(phaseColour(phase)), sheet.phases[phase])),
      );
    }
  };
}
