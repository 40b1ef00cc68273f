// Each rank's own work, against that of the median rank in the same steps.
/** @import { Heat } from "./data.js" */
/** @import { Model } from "./model.js" */
import { openPlace } from "./actions.js";
import { canvasById, showTooltip } from "./dom.js";
import { clamp, duration, stepNumber } from "./format.js";
import { Painter } from "./paint.js";
import { bucketAt, listenOnAxis, StepAxis } from "./step_axis.js";

const TOP = 20;
const FULL_COLOUR = 0.5;
const MORE = "#d55e00";
const LESS = "#0072b2";

/** @param {Heat} heat */
function bandHeight(heat) {
  return clamp(Math.floor(160 / heat.bands.length), 2, 16);
}

/** @param {Model} model @param {number} row @param {PointerEvent} event */
function cellAt(model, row, event) {
  const { heat, strip } = model.data;
  const band = heat?.bands[Math.floor((event.offsetY - TOP) / bandHeight(heat))];
  const index = heat && bucketAt(heat, row);
  if (!heat || !band || !strip || index == null) return null;
  const bar = bucketAt(strip, row);
  return {
    rank: band.busiest[index] ?? band.first_rank,
    band,
    own: band.own_ns[index],
    median: heat.median_ns[index],
    key: bar === null ? undefined : strip.peak_keys[bar],
  };
}

/** @param {Painter} painter @param {StepAxis} axis @param {Heat} heat */
function draw(painter, axis, heat) {
  const { theme } = painter;
  const height = bandHeight(heat);
  const title = heat.waits_known
    ? "Own work by rank, without waiting"
    : "Step time by rank (no collective has a scope)";
  painter.box(theme.line, axis.left, 0, axis.right, 1);
  painter.text(title, theme.text, axis.left + 4, 10);
  painter.text("against the median rank:  −50%", theme.muted, axis.right - 124, 10, "right");
  painter.text("+50%", theme.muted, axis.right, 10, "right");
  for (let step = -4; step < 4; ++step) {
    const left = axis.right - 78 + 10 * step;
    painter.box(step < 0 ? LESS : MORE, left, 6, left + 10, 14, Math.abs(step + 0.5) / 3.5);
  }
  const cells = axis.visible(heat);
  heat.bands.forEach((band, line) => {
    const [top, bottom] = [TOP + line * height, TOP + (line + 1) * height - Number(height > 5)];
    const open = band.first_rank <= axis.model.place.rank &&
      axis.model.place.rank <= band.last_rank;
    if (line % Math.ceil(14 / height) === 0) {
      painter.text(
        `rank ${band.first_rank}`,
        open ? theme.text : theme.muted,
        axis.left - 8,
        (top + bottom) / 2,
        "right",
        axis.left - 6,
      );
    }
    if (open) painter.box(theme.accent, axis.left - 5, top, axis.left - 2, bottom);
    painter.clipped(axis.left, axis.right, () => {
      for (const { index, left, right } of cells) {
        const own = band.own_ns[index];
        if (own == null) continue;
        const change = own / (heat.median_ns[index] || 1) - 1;
        painter.box(theme.wash, left, top, right, bottom);
        painter.box(
          change > 0 ? MORE : LESS,
          left,
          top,
          right,
          bottom,
          Math.min(Math.abs(change) / FULL_COLOUR, 1),
        );
      }
    });
  });
}

/** @param {Model} model @returns {() => void} */
export function heatMap(model) {
  const canvas = canvasById("heat");
  listenOnAxis(model, canvas, (row, event) => {
    const cell = cellAt(model, row, event);
    if (!cell) return;
    const { first_rank, last_rank } = cell.band;
    const among = first_rank < last_rank ? `, the busiest of ${first_rank}-${last_rank}` : "";
    showTooltip(event, `rank ${cell.rank}${among}`, [["near step", stepNumber(cell.key ?? "")], [
      "own work",
      duration(cell.own),
    ], ["median rank", duration(cell.median)]]);
  }, (row, event) => {
    const cell = cellAt(model, row, event);
    if (cell) openPlace(model, { rank: cell.rank }, cell.key);
  });
  return () => {
    const { heat } = model.data;
    canvas.hidden = !heat || model.ranks.length < 2 || model.rowCount === 0;
    if (!heat || canvas.hidden) return;
    const painter = new Painter(canvas, TOP + heat.bands.length * bandHeight(heat) + 8);
    const axis = new StepAxis(model, painter.width);
    draw(painter, axis, heat);
    axis.drawCursors(painter, 0, painter.height);
  };
}
