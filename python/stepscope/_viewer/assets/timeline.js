// The flame chart of the selected steps.
/** @import { Lane, Slice, Timeline } from "./data.js" */
/** @import { Model } from "./model.js" */
import { panPart, partOf, showPart, zoomPart } from "./actions.js";
import { byId, canvasById, changeDetector, hideTooltip, showTooltip } from "./dom.js";
import { bytes, duration, number, roundStep, timeUnit } from "./format.js";
import { Painter, scopeColour } from "./paint.js";
import { listenToWheel } from "./step_axis.js";
import { saySelection } from "./why.js";

const RULER = 20;
const LANE_TITLE = 17;
const ROW = 19;
const LEAST_HEIGHT = 180;
const NEVER_CLOSED = 1;
const INSTANT = 2;

/** @param {Timeline} timeline @returns {{lane: Lane, top: number}[]} with the top of its first row */
function layOut(timeline) {
  let bottom = RULER;
  return timeline.lanes.map((lane) => {
    const top = bottom + (lane.kind === "steps" && bottom === RULER ? 2 : LANE_TITLE);
    bottom = top + lane.rows.length * ROW + 4;
    return { lane, top };
  });
}

/** The engine ignores the case of these letters alone. @param {string} text */
function lower(text) {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

/** @param {Timeline} timeline @param {string} find @returns {boolean[]} for each label */
function matching(timeline, find) {
  return timeline.labels.map(([name, category]) =>
    find !== "" && category !== "step" && lower(name).includes(lower(find))
  );
}

/** @param {Model} model @returns {Slice[]} in order of time */
function matches(model) {
  const { timeline } = model.data;
  if (!timeline || !model.state.find) return [];
  const found = matching(timeline, model.state.find);
  return timeline.lanes.flatMap((lane) => lane.rows.flat()).filter((slice) => found[slice[2]]).sort(
    (a, b) => a[0] - b[0],
  );
}

/** @param {Painter} painter @param {number} from @param {number} until */
function drawRuler(painter, from, until) {
  const [unit, size] = timeUnit(until);
  const step = roundStep((until - from) / size * 100 / painter.width);
  const digits = Math.max(-Math.floor(Math.log10(step) + 1e-9), 0);
  for (let tick = Math.ceil(from / size / step); tick * step * size <= until; ++tick) {
    const x = (tick * step * size - from) / (until - from) * painter.width;
    painter.box(painter.theme.line, x, 2, x + 1, painter.height, 0.8);
    painter.text(
      `${(tick * step).toFixed(digits)} ${unit}`,
      painter.theme.muted,
      x + 4,
      9,
      "left",
      painter.width - x,
    );
  }
}

/** @param {Model} model @param {HTMLCanvasElement} canvas @param {Timeline} timeline */
function draw(model, canvas, timeline) {
  const lanes = layOut(timeline);
  const last = lanes.at(-1);
  const painter = new Painter(
    canvas,
    Math.max(last ? last.top + last.lane.rows.length * ROW + 4 : 0, LEAST_HEIGHT),
  );
  const { theme } = painter;
  const { from, until } = partOf(model);
  const x = (/** @type {number} */ time) => (time - from) / (until - from) * painter.width;
  if (!last) {
    return painter.text("Nothing was recorded here.", theme.muted, painter.width / 2, 40, "center");
  }
  drawRuler(painter, from, until);
  const found = matching(timeline, model.state.find);
  const phases = model.data.sheet?.phases ?? [];
  const colours = timeline.labels.map(([name, category]) =>
    category === "step" ? theme.line : scopeColour(name, phases)
  );
  for (const { lane, top } of lanes) {
    if (top > RULER + 2) {
      painter.text(
        lane.name + (lane.too_deep ? " (deeper rows are left out)" : ""),
        theme.muted,
        2,
        top - 8,
        "left",
        painter.width,
      );
    }
    lane.rows.forEach((row, depth) => {
      const y = top + depth * ROW;
      for (const [start, length, label, count, kind] of row) {
        if (start > until || start + length < from) continue;
        const [left, right] = [x(start), x(start + length)];
        const name = timeline.labels[label][0];
        const alpha = model.state.find && !found[label] ? 0.22 : 1;
        if (kind === INSTANT) {
          painter.text("◆", alpha < 1 ? theme.line : theme.text, left, y + ROW / 2, "center");
          continue;
        }
        const fact = kind === NEVER_CLOSED
          ? "  still open"
          : count === 1 && lane.kind !== "lines" && right - left > 7 * name.length + 60
          ? `  ${duration(length)}`
          : "";
        painter.slice(
          name + fact,
          colours[label],
          left,
          y,
          found[label] ? Math.max(right, left + 2) : right,
          y + ROW - 1,
          alpha,
        );
        if (kind === NEVER_CLOSED) painter.box(theme.warning, right - 4, y, right, y + ROW - 1);
      }
    });
  }
}

/** @param {Model} model @param {HTMLCanvasElement} canvas @param {MouseEvent} event */
function sliceAt(model, canvas, event) {
  const { from, until } = partOf(model);
  const pixel = (until - from) / canvas.clientWidth;
  const time = from + event.offsetX * pixel;
  const placed = model.data.timeline &&
    layOut(model.data.timeline).findLast(({ top }) => top <= event.offsetY);
  const row = placed?.lane.rows[Math.floor((event.offsetY - placed.top) / ROW)];
  const within = (/** @type {number} */ reach) =>
    row?.find(([start, length]) => start - reach <= time && time <= start + length + reach);
  return within(0) ?? within(4 * pixel);
}

/** @param {string} args @returns {[string, string][]} */
function argsOf(args) {
  try {
    const value = JSON.parse(args);
    if (value?.constructor !== Object) return [["args", args]];
    return Object.entries(value).slice(0, 12).map((
      [name, each],
    ) => [name, typeof each === "string" ? each : JSON.stringify(each)]);
  } catch {
    return args ? [["args", args]] : [];
  }
}

/** @param {Timeline} timeline @param {Slice} slice @param {{clientX: number, clientY: number}} at */
function describe(timeline, [start, length, label, count, kind, peak], at) {
  const [name, category, args] = timeline.labels[label];
  /** @type {[string, string][]} */
  const rows = [["starts at", duration(start)]];
  if (count > 1) rows.unshift([`with ${number(count - 1)} more; zoom in`, duration(length)]);
  else if (kind !== INSTANT) {
    rows.unshift([kind === NEVER_CLOSED ? "still open after" : "duration", duration(length)]);
  }
  if (category) rows.push(["category", category]);
  if (peak >= 0) rows.push(["peak memory", bytes(peak)]);
  showTooltip(at, name, [...rows, ...argsOf(args)]);
}

/** @param {Model} model @param {Slice} slice */
function zoomToSlice(model, [start, length]) {
  const shown = length || (model.data.timeline?.length ?? 0) / 50;
  showPart(model, start + length / 2 - 0.6 * shown, 1.2 * shown);
}

/** @param {Model} model @param {HTMLCanvasElement} canvas */
function listen(model, canvas) {
  /** @type {number | null} */
  let grabbedAt = null;
  canvas.onpointerdown = (event) => {
    grabbedAt = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    hideTooltip();
    const slice = sliceAt(model, canvas, event);
    if (grabbedAt !== null) {
      panPart(model, (grabbedAt - event.offsetX) / canvas.clientWidth);
      grabbedAt = event.offsetX;
    } else if (slice && model.data.timeline) {
      describe(model.data.timeline, slice, event);
    }
  };
  canvas.onpointerup = canvas.onpointercancel = () => grabbedAt = null;
  canvas.onpointerleave = hideTooltip;
  canvas.ondblclick = (event) => {
    const slice = sliceAt(model, canvas, event);
    if (slice) zoomToSlice(model, slice);
    else model.set({ part: null });
  };
  listenToWheel(
    canvas,
    (factor, x) => zoomPart(model, factor, x / canvas.clientWidth),
    (share) => panPart(model, share),
  );
  byId("fit").onclick = () => model.set({ part: null });
}

/** Enter walks through the matches that were in view when it was first pressed. @param {Model} model */
function listenToSearch(model) {
  const input = byId("find");
  const searchChanged = changeDetector();
  /** @type {Slice[]} */
  let tour = [];
  let next = 0;
  input.oninput = () => model.set({ find: input.value });
  input.onkeydown = (event) => {
    if (event.key !== "Enter") return;
    if (
      searchChanged(model.state.find, model.place, model.selected.first, model.selected.end) ||
      tour.length === 0
    ) [tour, next] = [matches(model), 0];
    if (tour.length > 0) zoomToSlice(model, tour[next++ % tour.length]);
  };
}

/** @param {Timeline} timeline */
function noteOn(timeline) {
  return [
    timeline.cut_short &&
    `This is too much to draw at once, so it stops at ${
      duration(timeline.until)
    }. Zoom in, or select fewer steps.`,
    timeline.hidden_lanes > 0 && `${number(timeline.hidden_lanes)} more lanes are left out.`,
  ].filter(Boolean).join(" ");
}

/** @param {Model} model @returns {() => void} */
export function timeline(model) {
  const canvas = canvasById("timeline");
  const changed = changeDetector();
  listen(model, canvas);
  listenToSearch(model);
  return () => {
    const { data, state } = model;
    if (
      !changed(
        data.timeline,
        data.selection,
        state.part,
        state.find,
        canvas.clientWidth,
        document.documentElement.dataset.theme,
      )
    ) return;
    if (data.timeline) draw(model, canvas, data.timeline);
    else new Painter(canvas, LEAST_HEIGHT);
    if (byId("find").value !== state.find) byId("find").value = state.find;
    const count = matches(model).reduce((sum, slice) => sum + slice[3], 0);
    byId("matches").textContent = state.find ? `${number(count)} found` : "";
    byId("timeline-title").textContent = saySelection(model);
    const note = byId("timeline-note");
    note.textContent = data.timeline ? noteOn(data.timeline) : "";
    note.hidden = !note.textContent;
  };
}
