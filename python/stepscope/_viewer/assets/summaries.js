// Panels of sentences and tables: the verdict on two sides, and where the memory goes.
/** @import { Model } from "./model.js" */
import { byId, changeDetector, fill, make, table } from "./dom.js";

/** @param {Model} model @returns {() => void} */
export function summaries(model) {
  const changed = changeDetector();
  return () => {
    if (!changed(model.overview)) return;
    for (const name of /** @type {const} */ (["comparison", "memory"])) {
      const { title, notes, tables } = model.overview[name] ?? { title: "", notes: [], tables: [] };
      byId(name).hidden = notes.length + tables.length === 0;
      fill(
        byId(name),
        make("div.bar", make("h2", title)),
        make("p.muted", notes.join(" ")),
        ...tables.map(([heads, ...rows]) => table(heads, rows)),
      );
    }
  };
}
