// Canvases and colours.

// Okabe and Ito's colours, which people with any common colour blindness can tell apart.
const PALETTE = ["#56b4e9", "#0072b2", "#009e73", "#e69f00", "#cc79a7", "#d55e00", "#f0e442"];
const TINTS = [
  "#a9d7f2",
  "#f3cf8a",
  "#93d6c1",
  "#e6bdd4",
  "#b9c3ea",
  "#eeb595",
  "#e3df9c",
  "#a8d3d9",
];
const FIXED_PHASES = ["#8d7bb8", "#a9b1be", "#6b7482", "#7f9cb3", "#b3483c"];
export const FIXED_PHASE_COUNT = FIXED_PHASES.length;
export const FONT = "11px system-ui, sans-serif";

/** @param {number} phase */
export function phaseColour(phase) {
  return FIXED_PHASES[phase] ?? PALETTE[(phase - FIXED_PHASE_COUNT) % PALETTE.length];
}

/** @param {string[]} phases @returns {number[]} from the bottom of a bar up */
export function stackOrder(phases) {
  const indexes = [...phases.keys()];
  return [...indexes.slice(FIXED_PHASE_COUNT), ...indexes.slice(0, FIXED_PHASE_COUNT)];
}

/** A scope that is a phase has that phase's colour. @param {string} name @param {string[]} phases */
export function scopeColour(name, phases) {
  const phase = phases.findIndex((path) => path === name || path.endsWith("/" + name));
  if (phase >= 0) return phaseColour(phase);
  let hash = 7;
  for (const letter of name.slice(-64)) hash = (hash * 31 + letter.charCodeAt(0)) % 65521;
  return TINTS[hash % TINTS.length];
}

export class Painter {
  /** Clears it, and makes a unit one CSS pixel. @param {HTMLCanvasElement} canvas @param {number} height */
  constructor(canvas, height) {
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    this.height = height;
    // Browsers refuse larger canvases.
    const scale = Math.min(devicePixelRatio, 16000 / Math.max(height, 1));
    canvas.width = Math.round(this.width * scale);
    canvas.height = Math.round(height * scale);
    this.scale = scale;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.context.scale(scale, scale);
    this.context.font = FONT;
    this.context.textBaseline = "middle";
    const style = getComputedStyle(canvas);
    const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
    this.theme = {
      panel: read("panel"),
      text: read("text"),
      muted: read("muted"),
      line: read("line"),
      wash: read("wash"),
      accent: read("accent"),
      warning: read("warning"),
    };
  }

  /**
   * On whole device pixels, so that neighbours leave no seam, and at least one wide.
   * @param {string} colour @param {number} left @param {number} top @param {number} right @param {number} bottom
   */
  box(colour, left, top, right, bottom, alpha = 1) {
    const snap = (/** @type {number} */ value) => Math.round(value * this.scale) / this.scale;
    const [x, y] = [snap(Math.max(left, -10)), snap(top)];
    if (right < 0) return;
    this.context.globalAlpha = alpha;
    this.context.fillStyle = colour;
    this.context.fillRect(
      x,
      y,
      Math.max(snap(Math.min(right, this.width + 10)) - x, 1 / this.scale),
      snap(bottom) - y,
    );
    this.context.globalAlpha = 1;
  }

  /**
   * @param {string} text @param {string} colour @param {number} x @param {number} y
   * @param {CanvasTextAlign} align
   */
  text(text, colour, x, y, align = "left", room = Infinity) {
    let shown = text.slice(0, Math.min(room / 3, 400));
    const width = this.context.measureText(shown).width;
    if (width > room || shown !== text) {
      shown = shown.slice(0, Math.max(shown.length * Math.min(room / width, 1) - 2, 0)) + "…";
    }
    if (shown === "…") return;
    this.context.fillStyle = colour;
    this.context.textAlign = align;
    this.context.fillText(shown, x, y);
  }

  /**
   * A box with its name inside, if there is room.
   * @param {string} name @param {string} colour @param {number} left @param {number} top @param {number} right @param {number} bottom
   */
  slice(name, colour, left, top, right, bottom, alpha = 1) {
    this.box(colour, left, top, right - left > 4 ? right - 1 : right, bottom, alpha);
    const room = Math.min(right, this.width) - Math.max(left, 0) - 8;
    if (room < 16) return;
    const [red, green, blue] = [1, 3, 5].map((index) =>
      parseInt(colour.slice(index, index + 2), 16)
    );
    const ink = alpha < 1
      ? this.theme.muted
      : 0.3 * red + 0.59 * green + 0.11 * blue > 125
      ? "#14181f"
      : "#ffffff";
    // A path's last part says the most.
    const shown = this.context.measureText(name).width > room
      ? name.replace(/^\S*\/(?=\S+\.py\b)/, "")
      : name;
    this.text(shown, ink, Math.max(left, 0) + 4, (top + bottom) / 2 + 0.5, "left", room);
  }

  /** @param {number} left @param {number} right @param {() => void} draw */
  clipped(left, right, draw) {
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, 0, right - left, this.height);
    this.context.clip();
    draw();
    this.context.restore();
  }
}
