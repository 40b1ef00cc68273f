// What is asked for, and the answers so far. Everything on the page is drawn from these.
/** @import { Answers, Fields, Overview, Part, Place, Rows, Sheet, Source } from "./data.js" */
import { clamp } from "./format.js";

const FEW_PLOTS = 3;
const FEW_WORKERS = 4;

/**
 * @typedef {object} State
 * @property {Rows | null} view  null for the whole run
 * @property {Rows | null} selected  null for the suggested step
 * @property {Part | null} part  of the timeline; null for all
 * @property {string} find
 * @property {number | null} finding
 * @property {boolean} allPlots
 * @property {boolean} fullScale
 * @property {boolean} paused
 * @property {string | null} theme
 *
 * @typedef {"sheet" | "strip" | "plots" | "heat" | "selection" | "timeline" | "tree"} Piece
 * @typedef {{view?: string[], selected?: string[]}} Keys
 */

export class Model {
  /** @type {State} */
  state = {
    view: null,
    selected: null,
    part: null,
    find: "",
    finding: null,
    allPlots: false,
    fullScale: false,
    paused: false,
    theme: null,
  };
  /** @type {{[K in Piece]?: Answers[K] | null}} */
  data = {};
  /** @type {Place} */
  place = { attempt: 0, rank: 0, name: null };
  /** @type {number | null} the row under the pointer, with its fraction */
  cursor = null;
  notice = "";
  pixels = 1000;

  /** @type {Map<Piece, string>} */
  #asked = new Map();
  /** @type {Set<Piece>} */
  #waiting = new Set();
  #tasks = 0;
  #opened = 0;

  /** @param {Source} source @param {Overview} overview @param {() => void} onChange */
  constructor(source, overview, onChange) {
    this.source = source;
    this.overview = overview;
    this.onChange = onChange;
  }

  get busy() {
    return this.#waiting.size + this.#tasks > 0;
  }

  get rowCount() {
    return this.data.sheet?.rows ?? 0;
  }

  /** @returns {Rows} */
  get view() {
    return this.state.view ?? { first: 0, end: Math.max(this.rowCount, 1) };
  }

  /** @returns {Rows} */
  get selected() {
    const first = this.data.sheet?.suggested_row ?? 0;
    return this.state.selected ?? { first, end: first + 1 };
  }

  get ranks() {
    return this.overview.attempts.find(({ attempt }) => attempt === this.place.attempt)?.ranks ??
      [];
  }

  /** @param {number} number  of an attempt */
  sideOf(number) {
    return this.overview.attempts.find(({ attempt }) => attempt === number)?.side;
  }

  /** @returns {number[]} the device's lag and metrics, then memory, then the other counters */
  get plotted() {
    const order = (this.data.sheet?.series ?? []).map(({ kind, name }, index) => {
      const first = kind === "level" && name === "device lag" ? -1 : kind === "metric" ||
          (kind === "work" && !/^(batch_(samples|tokens)|model_flops)$/.test(name))
        ? 0
        : /(^rss|_allocated)_bytes$/.test(name)
        ? 1
        : /^worker\d+_private_bytes$/.test(name)
        ? 2
        : 3;
      return { index, first };
    }).sort((a, b) => a.first - b.first);
    const memory = order.filter(({ first }) => first === 1).slice(-1);
    const few = [
      ...order.filter(({ first }) => first <= 0).slice(0, FEW_PLOTS - memory.length),
      ...memory,
      ...order.filter(({ first }) => first === 2).slice(0, FEW_WORKERS),
    ];
    return (this.state.allPlots ? order : few).map(({ index }) => index);
  }

  /** @returns {Keys} the view and the selection, in a form that any rank understands */
  get keys() {
    const { selection, strip } = this.data;
    return {
      view: this.state.view && strip ? strip.ends : undefined,
      selected: this.state.selected && selection
        ? [selection.first_key, selection.last_key]
        : undefined,
    };
  }

  /** @param {Partial<State>} changes */
  set(changes) {
    Object.assign(this.state, changes);
    this.sync();
  }

  /** @param {string} notice */
  say(notice) {
    this.notice = notice;
    this.onChange();
  }

  /** Shows a failure, and counts as busy meanwhile. @param {() => Promise<unknown>} work */
  async run(work) {
    ++this.#tasks;
    this.onChange();
    try {
      await work();
    } catch (error) {
      this.notice = /** @type {Error} */ (error).message;
    }
    --this.#tasks;
    this.sync();
  }

  /** @param {Place} place @param {string[] | undefined} keys @returns {Promise<Rows | null>} */
  async locate(place, keys) {
    if (!keys?.length) return null;
    const [a, b = a] = await Promise.all(
      keys.map((key) => this.source.ask("locate", { ...place, key })),
    );
    return a == null || b == null ? null : { first: Math.min(a, b), end: Math.max(a, b) + 1 };
  }

  /** Throws, and changes nothing, if there is no such place. @param {Place} place @param {Keys} keys */
  async open(place, keys) {
    const turn = ++this.#opened;
    const sheet = /** @type {Sheet} */ (await this.source.ask("sheet", place));
    const [view, selected] = await Promise.all([
      this.locate(place, keys.view),
      this.locate(place, keys.selected),
    ]);
    if (turn !== this.#opened) return;
    this.place = place;
    this.data = { sheet, heat: this.data.heat };
    this.#asked = new Map([["sheet", JSON.stringify([place, this.overview.revision])]]);
    Object.assign(this.state, { view, selected, part: null });
  }

  /** @param {Overview} overview */
  async follow(overview) {
    this.overview = overview;
    const { attempt, ranks } =
      overview.attempts.find((each) => each.attempt === this.place.attempt) ??
        overview.attempts[overview.attempts.length - 1];
    const rank = ranks.includes(this.place.rank) ? this.place.rank : ranks[0];
    const names = overview.step_names;
    const name = names.find((each) => each === this.place.name) ?? names[0] ?? null;
    if (attempt !== this.place.attempt || rank !== this.place.rank || name !== this.place.name) {
      await this.open({ attempt, rank, name }, {});
    }
  }

  /** Asks for whatever the state needs and the data lacks. */
  sync() {
    if (this.data.sheet) {
      const { revision, generation } = this.overview;
      const { selected, view, pixels } = this;
      // The last steps of a live run still change.
      const age = (/** @type {Rows} */ rows) =>
        rows.end >= this.rowCount - 1 ? revision : -generation;
      this.#want("sheet", {}, revision);
      this.#want("strip", { ...view, pixels }, `${age(view)} ${this.data.sheet.phases.length}`);
      this.#want(
        "plots",
        { ...view, pixels: Math.round(pixels / 2), series: this.plotted.join() },
        age(view),
      );
      this.#want("selection", selected, age(selected));
      const part = this.state.part &&
        { from: Math.floor(this.state.part.from), until: Math.ceil(this.state.part.until) };
      this.#want(
        "timeline",
        { ...selected, ...part, pixels, find: this.state.find },
        age(selected),
      );
      this.#want("tree", this.state.selected ?? {}, generation);
      if (this.ranks.length > 1 && this.data.strip) {
        this.#want("heat", { ...view, pixels: Math.round(pixels / 3) }, age(view));
      }
    }
    this.onChange();
  }

  /**
   * One question of a kind is on its way at a time; what is wanted meanwhile is asked after it.
   * @template {Piece} K @param {K} piece @param {Fields} fields @param {number | string} age
   */
  async #want(piece, fields, age) {
    const place = this.place;
    const question = { ...place, ...fields };
    const key = JSON.stringify([question, age]);
    if (this.#waiting.has(piece) || this.#asked.get(piece) === key) return;
    this.#asked.set(piece, key);
    this.#waiting.add(piece);
    try {
      const answer = await this.source.ask(piece, question);
      if (place === this.place) this.#take(piece, answer);
    } catch (error) {
      this.notice = /** @type {Error} */ (error).message;
    }
    this.#waiting.delete(piece);
    this.sync();
  }

  /** @template {Piece} K @param {K} piece @param {Answers[K] | null} answer */
  #take(piece, answer) {
    const before = this.rowCount;
    this.data[piece] = /** @type {Model["data"][K]} */ (answer);
    const { view } = this.state;
    const grown = this.rowCount - before;
    if (grown !== 0 && view && view.end >= before) {
      this.state.view = {
        first: clamp(view.first + grown, 0, this.rowCount - 1),
        end: this.rowCount,
      };
    }
  }
}
