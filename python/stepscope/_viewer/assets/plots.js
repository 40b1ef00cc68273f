// Metrics and counters: their mean as a line, and their range as a band.
/** @import { Plot, Series } from "./data.js" */
/** @import { Model } from "./model.js" */
import { select } from "./actions.js";
import { byId, canvasById, showTooltip } from "./dom.js";
import { counted, withUnit } from "./format.js";
import { Painter } from "./paint.js";
import { listenOnAxis, StepAxis } from "./step_axis.js";

const HEIGHT = 54;

/** @param {Plot} plot @param {number} row */
function nearest(plot, row) {
  const distance = (/** @type {number} */ index) => Math.abs(plot.rows[index] + 0.5 - row);
  return plot.rows.reduce((best, _, index) => distance(index) < distance(best) ? index : best, 0);
}

/** @param {Plot} plot @param {number} index @param {string} unit */
function sayValue(plot, index, unit) {
  const mean = plot.mean[index];
  return mean == null ? "not finite" : withUnit(mean, unit);
}

/** @param {Series} series */
function titleOf({ name, unit, kind }) {
  const facts = [
    unit === "B" || unit === "ns" ? "" : unit,
    kind === "change" ? "since the reading before" : "",
  ].filter(Boolean);
  return facts.length ? `${name} (${facts.join(", ")})` : name;
}

/** @param {Painter} painter @param {StepAxis} axis @param {Series} series @param {Plot} plot @param {number} top */
function drawPlot(painter, axis, series, plot, top) {
  const { context, theme } = painter;
  const { first, end } = axis.view;
  const shown = [...plot.rows.keys()].filter((index) =>
    !(plot.rows[index + 1] < first) && !(plot.rows[index - 1] >= end)
  );
  const finite = shown.filter((index) => plot.mean[index] != null);
  const least = Math.min(...finite.map((index) => plot.min[index] ?? 0));
  const most = Math.max(...finite.map((index) => plot.max[index] ?? 0));
  const x = (/** @type {number} */ index) => axis.x(plot.rows[index] + 0.5);
  const unit = series.unit === "B" || series.unit === "ns" ? series.unit : "";
  // A change that the labels cannot show would look like a trend.
  const isFlat = finite.length === 0 || withUnit(least, unit) === withUnit(most, unit);
  const y = (/** @type {number | null} */ value) =>
    top + HEIGHT - 6 -
    (isFlat ? 0.5 : ((value ?? 0) - least) / (most - least)) * (HEIGHT - 24);
  painter.box(theme.line, axis.left, top, axis.right, top + 1);
  for (const level of !isFlat ? [least, most] : finite.length ? [least] : []) {
    painter.text(
      withUnit(level, unit),
      theme.muted,
      axis.left - 8,
      y(level),
      "right",
      axis.left - 8,
    );
  }
  painter.clipped(axis.left, axis.right, () => {
    context.fillStyle = context.strokeStyle = theme.accent;
    context.beginPath();
    for (const index of finite) context.lineTo(x(index), y(plot.max[index]));
    for (const index of finite.toReversed()) context.lineTo(x(index), y(plot.min[index]));
    context.globalAlpha = 0.25;
    context.fill();
    context.globalAlpha = 1;
    context.beginPath();
    for (const index of finite) {
      context[plot.mean[index - 1] === null ? "moveTo" : "lineTo"](x(index), y(plot.mean[index]));
    }
    context.lineWidth = 1.25;
    context.lineJoin = "round";
    context.stroke();
    for (const index of finite.length < 80 ? finite : []) {
      painter.box(
        theme.accent,
        x(index) - 1.5,
        y(plot.mean[index]) - 1.5,
        x(index) + 1.5,
        y(plot.mean[index]) + 1.5,
      );
    }
    for (const index of shown.filter((each) => plot.nonfinite[each] > 0)) {
      painter.text("×", theme.warning, x(index), top + HEIGHT - 7, "center");
    }
  });
  const { cursor, selected } = axis.model;
  const value = plot.rows.length
    ? sayValue(plot, nearest(plot, cursor ?? selected.end - 0.5), series.unit)
    : "";
  const { findings } = axis.model.overview;
  const held = findings.find(({ counter, holder, rank }) =>
    holder && rank === axis.model.place.rank &&
    counter === series.name.replace(/^worker\d+/, "workers")
  );
  const title = titleOf(series) + (held ? `, held by ${held.holder}` : "");
  painter.text(title, theme.text, axis.left + 4, top + 10, "left", painter.width / 2);
  if (cursor !== null) painter.text(value, theme.text, axis.right - 4, top + 10, "right");
}

/** @param {Model} model @returns {() => void} */
export function plots(model) {
  const canvas = canvasById("plots");
  const more = byId("more-plots");
  const shown = () =>
    model.plotted.flatMap((index) =>
      model.data.plots?.filter((plot) => plot.series === index) ?? []
    );
  more.onclick = () => model.set({ allPlots: !model.state.allPlots });
  listenOnAxis(model, canvas, (row, event) => {
    const plot = shown()[Math.floor(event.offsetY / HEIGHT)];
    const series = plot && model.data.sheet?.series[plot.series];
    if (!series || plot.rows.length === 0) return;
    const index = nearest(plot, row);
    const [least, most] = [plot.min[index], plot.max[index]];
    /** @type {[string, string][]} */
    const rows = [[least === most ? "value" : "mean", sayValue(plot, index, series.unit)]];
    if (least !== most) {
      rows.push(["least", withUnit(least ?? 0, series.unit)], [
        "most",
        withUnit(most ?? 0, series.unit),
      ]);
    }
    if (plot.nonfinite[index]) {
      rows.push(["NaN or infinite", counted(plot.nonfinite[index], "time")]);
    }
    showTooltip(event, titleOf(series), rows);
  }, (row) => select(model, row));
  return () => {
    const { sheet } = model.data;
    if (!sheet) return;
    const own = shown();
    const painter = new Painter(
      canvas,
      HEIGHT * (model.data.plots ? own.length : model.plotted.length),
    );
    const axis = new StepAxis(model, painter.width);
    own.forEach((plot, line) =>
      drawPlot(painter, axis, sheet.series[plot.series], plot, line * HEIGHT)
    );
    axis.drawCursors(painter, 0, painter.height);
    more.hidden = !model.state.allPlots && own.length >= sheet.series.length;
    const missing = sheet.lacks_series || own.length < sheet.series.length
      ? " (there are more than these)"
      : "";
    more.textContent = model.state.allPlots
      ? `Fewer plots${missing}`
      : `All ${counted(sheet.series.length, "plot")}`;
  };
}
