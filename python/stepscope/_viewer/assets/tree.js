// The selection's scopes, summed by path, as a table.
/** @import { TreeRow } from "./data.js" */
/** @import { Model } from "./model.js" */
import { button, byId, changeDetector, fill, make, tableRow } from "./dom.js";
import { flameGraph } from "./flame.js";
import { bytes, duration, number, share } from "./format.js";
import { saySelection } from "./why.js";

/**
 * @typedef {{name: string, total: number, row: TreeRow | null, children: Node[], isFrame?: boolean}} Node
 * @typedef {"name" | "calls" | "total_ns" | "self_ns" | "p50_ns" | "max_ns" | "device_ns" | "memory_delta" | "memory_peak"} Key
 */

/** @type {[Key, string, (row: TreeRow) => string][]} */
const COLUMNS = [
  ["calls", "calls", (row) => row.kind === "scope" ? number(row.calls) : ""],
  ["total_ns", "total", (row) => duration(row.total_ns)],
  ["self_ns", "self", (row) => duration(row.self_ns)],
  ["p50_ns", "p50", (row) => duration(row.p50_ns)],
  ["max_ns", "max", (row) => duration(row.max_ns)],
  ["device_ns", "device", (row) => duration(row.device_ns)],
  ["memory_delta", "Δ memory", (row) => bytes(row.memory_delta)],
  [
    "memory_peak",
    "peak memory",
    (row) => (row.memory_peak_exact === false ? "≥ " : "") + bytes(row.memory_peak),
  ],
];

/** @param {TreeRow[]} rows  depth first @returns {Node[]} one for each thread */
function nest(rows) {
  /** @type {Map<string, Node>} */
  const threads = new Map();
  /** @type {Node[]} */
  const above = [];
  for (const row of rows) {
    const thread = threads.get(row.thread) ??
      { name: row.thread, total: 0, row: null, children: [] };
    threads.set(row.thread, thread);
    const node = { name: row.name, total: row.total_ns, row, children: [] };
    (above[row.depth - 1] ?? thread).children.push(node);
    above[row.depth] = node;
    if (row.depth === 0) thread.total += row.total_ns;
  }
  return [...threads.values()];
}

/** @param {[number, ...string[]][]} stacks  each a time, a thread and its frames @returns {Node[]} */
function nestFrames(stacks) {
  /** @type {Node[]} */
  const threads = [];
  for (const [time, ...names] of stacks) {
    let siblings = threads;
    for (const name of names) {
      let node = siblings.find((each) => each.name === name);
      if (!node) {
        node = { name, total: 0, row: null, children: [], isFrame: siblings !== threads };
        siblings.push(node);
      }
      node.total += time;
      siblings = node.children;
    }
  }
  return threads;
}

/** @param {Model} model @returns {() => void} */
export function tree(model) {
  const changed = changeDetector();
  const drawFlame = flameGraph(model, "flame");
  const drawLines = flameGraph(model, "line-flame");
  /** @type {Node[]} */
  let frames = [];
  /** @type {Node[]} */
  let threads = [];
  /** @type {{key: Key, rising: boolean}} */
  let order = { key: "total_ns", rising: false };

  /** @param {Node} a @param {Node} b */
  function compare(a, b) {
    const { key, rising } = order;
    const difference = key === "name"
      ? a.name.localeCompare(b.name)
      : (a.row?.[key] ?? 0) - (b.row?.[key] ?? 0);
    return rising ? difference : -difference;
  }

  /** @param {Key} key @param {string} title */
  function heading(key, title) {
    const sorted = key === order.key;
    const sort = button("button", () => {
      order = { key, rising: sorted ? !order.rising : key === "name" };
      fillTable();
      byId(`sort-${key}`).focus();
    }, title + (!sorted ? "" : order.rising ? " ↑" : " ↓"));
    sort.id = `sort-${key}`;
    const cell = make("th", sort);
    if (sorted) cell.setAttribute("aria-sort", order.rising ? "ascending" : "descending");
    return cell;
  }

  function fillTable() {
    const rows = model.data.tree?.rows ?? [];
    const columns = COLUMNS.filter(([key]) => rows.some((row) => row[key] != null));
    // By total or by name it stays a tree; by anything else, the paths are one list.
    const flat = order.key !== "total_ns" && order.key !== "name";
    /** @type {(nodes: Node[]) => Node[]} */
    const walk = (nodes) =>
      nodes.toSorted(compare).flatMap((node) => [node, ...walk(node.children)]);
    const lines = threads.flatMap((thread) => {
      const nodes = walk(thread.children);
      const title = threads.length > 1
        ? [tableRow([make("b", thread.name), ...columns.map(() => ""), ""])]
        : [];
      return title.concat((flat ? nodes.sort(compare) : nodes).flatMap(({ row }) => {
        if (!row) return [];
        const name = make(row.kind === "scope" ? "span" : "span.muted", flat ? row.path : row.name);
        name.style.paddingLeft = flat ? "0" : `${14 * Math.min(row.depth, 16)}px`;
        return tableRow([
          name,
          share(order.key === "self_ns" ? row.self_ns : row.total_ns, thread.total),
          ...columns.map(([, , say]) => say(row)),
        ]);
      }));
    });
    const head = make(
      "tr",
      heading("name", "scope"),
      make("th", "share"),
      ...columns.map(([key, title]) => heading(key, title)),
    );
    fill(byId("tree"), rows.length > 0 && make("thead", head), make("tbody", ...lines));
  }

  return () => {
    const own = model.data.tree;
    if (own !== undefined && changed(own)) {
      threads = nest(own?.rows ?? []);
      frames = nestFrames(own?.stacks ?? []);
      byId("lines").hidden = frames.length === 0;
      fillTable();
    }
    const of = model.state.selected
      ? saySelection(model)
      : model.rowCount
      ? `all steps of ${model.place.name}`
      : "the whole run";
    const note = own?.left_out
      ? `, without the ${number(own.left_out)} smallest paths`
      : own?.rows.length === 0
      ? ": no scopes in finished steps"
      : "";
    byId("tree-title").textContent = `${of}, by the host's time${note}`;
    byId("lines-title").textContent = `${of}, as sampled`;
    drawFlame(threads);
    drawLines(frames);
  };
}
