// The axis that the strip, the heat map and the plots share, with its cursor and its selection.
/** @import { Buckets } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { Painter } from "./paint.js" */
import { pan, select, zoom } from "./actions.js";
import { hideTooltip } from "./dom.js";
import { clamp } from "./format.js";

export const GUTTER = 96;
const LEAST_DRAG = 4;

export class StepAxis {
  /** @param {Model} model @param {number} width  of the canvas */
  constructor(model, width) {
    this.model = model;
    this.view = model.view;
    this.left = GUTTER;
    this.right = Math.max(width, GUTTER + 1);
    this.perRow = (this.right - this.left) / (this.view.end - this.view.first);
  }

  /** @param {number} row */
  x(row) {
    return this.left + (row - this.view.first) * this.perRow;
  }

  /** @param {number} x */
  row(x) {
    return clamp(
      this.view.first + (x - this.left) / this.perRow,
      this.view.first,
      this.view.end - 1e-6,
    );
  }

  /** @param {Buckets} buckets @returns {{index: number, left: number, right: number}[]} those in view */
  visible({ first, width, count }) {
    const shown = [];
    const end = Math.min(Math.ceil((this.view.end - first) / width), count);
    for (
      let index = Math.max(Math.floor((this.view.first - first) / width), 0);
      index < end;
      ++index
    ) {
      const row = first + index * width;
      shown.push({
        index,
        left: this.x(row),
        right: this.x(Math.min(row + width, this.model.rowCount)),
      });
    }
    return shown;
  }

  /** @param {Painter} painter @param {number} top @param {number} bottom */
  drawCursors(painter, top, bottom) {
    const { selected, cursor, rowCount } = this.model;
    if (rowCount === 0) return;
    const { accent, muted } = painter.theme;
    const [left, right] = [this.x(selected.first), this.x(selected.end)];
    const margin = Math.max(7 - (right - left), 0) / 2;
    painter.clipped(this.left, this.right, () => {
      painter.box(accent, left - margin, top, right + margin, bottom, 0.13);
      for (const x of [left - margin - 1, right + margin]) {
        painter.box(accent, x, top, x + 1, bottom, 0.8);
      }
      if (cursor !== null) painter.box(muted, this.x(cursor), top, this.x(cursor) + 1, bottom, 0.7);
    });
  }
}

/** @param {Buckets} buckets @param {number} row @returns {number | null} */
export function bucketAt({ first, width, count }, row) {
  const index = Math.floor((row - first) / width);
  return index >= 0 && index < count ? index : null;
}

/**
 * Ctrl and the wheel zoom, as does a pinch; sideways it pans. Up and down is left to the page.
 * @param {HTMLElement} element
 * @param {(factor: number, x: number) => void} onZoom
 * @param {(share: number) => void} onPan
 */
export function listenToWheel(element, onZoom, onPan) {
  element.addEventListener("wheel", (event) => {
    const sideways = event.shiftKey
      ? event.deltaX || event.deltaY
      : Math.abs(event.deltaX) > Math.abs(event.deltaY)
      ? event.deltaX
      : 0;
    if (event.ctrlKey || event.metaKey) {
      onZoom(Math.exp(clamp(event.deltaY / 100, -0.4, 0.4)), event.offsetX);
    } else if (sideways) onPan(sideways / element.clientWidth);
    else return;
    event.preventDefault();
  }, { passive: false });
}

/**
 * @param {Model} model
 * @param {HTMLCanvasElement} canvas
 * @param {(row: number, event: PointerEvent) => void} onHover
 * @param {(row: number, event: PointerEvent) => void} onClick
 */
export function listenOnAxis(model, canvas, onHover, onClick) {
  const rowAt = (/** @type {number} */ x) => new StepAxis(model, canvas.clientWidth).row(x);
  /** @type {{x: number, row: number, dragged: boolean} | null} */
  let press = null;
  canvas.onpointerdown = (event) => {
    if (event.button !== 0) return;
    press = { x: event.offsetX, row: rowAt(event.offsetX), dragged: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    model.cursor = rowAt(event.offsetX);
    hideTooltip();
    if (press && (press.dragged ||= Math.abs(event.offsetX - press.x) >= LEAST_DRAG)) {
      select(model, press.row, model.cursor);
    } else {
      onHover(model.cursor, event);
    }
    model.onChange();
  };
  canvas.onpointerup = (event) => {
    if (press && !press.dragged) onClick(press.row, event);
    press = null;
  };
  canvas.onpointercancel = canvas.onpointerleave = () => {
    press = model.cursor = null;
    hideTooltip();
    model.onChange();
  };
  canvas.ondblclick = (event) => zoom(model, 0.25, rowAt(event.offsetX));
  listenToWheel(canvas, (factor, x) => zoom(model, factor, rowAt(x)), (share) => pan(model, share));
}
