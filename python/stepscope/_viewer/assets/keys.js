// The keys, and the help that lists them.
/** @import { Model } from "./model.js" */
import * as actions from "./actions.js";
import { button, byId, fill, make } from "./dom.js";
import { switchTheme } from "./header.js";

const POINTER = [
  ["click, drag", "Pin a step, select a range; in the timeline, pan"],
  ["double click", "Zoom in there"],
  ["Ctrl + wheel", "Zoom; Shift + wheel pans"],
];

/** @param {Model} model @returns {[string[], string, (index: number, event: KeyboardEvent) => void][]} */
function bindings(model) {
  const sign = (/** @type {number} */ index) => 2 * index - 1;
  return [
    [
      ["ArrowLeft", "ArrowRight"],
      "The step before or after; with Shift, widen the range",
      (index, event) => actions.move(model, sign(index), event.shiftKey),
    ],
    [
      ["n", "N"],
      "The next or the previous slow step",
      (index) => actions.nextSlow(model, index === 0),
    ],
    [
      ["j", "k"],
      "The next or the previous finding",
      (index) => actions.showFinding(model, (model.state.finding ?? -1) - sign(index)),
    ],
    [
      ["Home", "End"],
      "The first or the last step",
      (index) => actions.select(model, index * model.rowCount),
    ],
    [["g"], "Go to a step or a range", () => byId("go-to").select()],
    [["+", "-"], "Zoom the steps in or out", (index) => actions.zoom(model, index ? 2 : 0.5)],
    [["[", "]"], "Pan the steps", (index) => actions.pan(model, sign(index) / 4)],
    [
      ["z", "0"],
      "Zoom to the selection, or to the whole run",
      (index) => index ? model.set({ view: null }) : actions.zoomTo(model, model.selected),
    ],
    [
      ["y"],
      "Scale to the slowest step, or to the usual ones",
      () => model.set({ fullScale: !model.state.fullScale }),
    ],
    [[",", "."], "The rank before or after", (index) => actions.nextRank(model, sign(index))],
    [
      ["w", "s"],
      "Zoom the timeline in or out",
      (index) => actions.zoomPart(model, index ? 1.5 : 1 / 1.5),
    ],
    [["a", "d"], "Pan the timeline", (index) => actions.panPart(model, sign(index) / 5)],
    [["f"], "Fit the timeline", () => model.set({ part: null })],
    [["/"], "Find scopes; Enter goes to the next", () => byId("find").select()],
    [
      ["p"],
      "Pause or resume following a live run",
      () => model.set({ paused: !model.state.paused }),
    ],
    [["t"], "Light or dark", () => switchTheme(model)],
    [["Escape"], "Clear the selection and the search", () => {
      model.notice = "";
      model.set({ selected: null, part: null, finding: null, find: "" });
    }],
    [["?"], "This help", () => byId("show-help").click()],
  ];
}

/** @param {Model} model */
export function listenToKeys(model) {
  const all = bindings(model);
  const help = /** @type {HTMLDialogElement} */ (document.getElementById("help"));
  const spell = (/** @type {string[]} */ keys) =>
    keys.join("  ").replace("ArrowLeft", "←").replace("ArrowRight", "→");
  const lines = [...POINTER, ...all.map(([keys, what]) => [spell(keys), what])];
  fill(
    help,
    make("h2", "Pointer and keys"),
    make("dl", ...lines.flatMap(([keys, what]) => [make("dt", keys), make("dd", what)])),
    button("button", () => help.close(), "Close"),
  );
  byId("show-help").onclick = () => help.showModal();
  byId("next-slow").onclick = () => actions.nextSlow(model, true);
  byId("zoom-in").onclick = () => actions.zoom(model, 0.5);
  byId("zoom-out").onclick = () => actions.zoom(model, 2);
  byId("zoom-all").onclick = () => model.set({ view: null });
  byId("go-to").onkeydown = (event) => {
    if (event.key !== "Enter") return;
    actions.goTo(model, byId("go-to").value);
    byId("go-to").blur();
  };

  addEventListener("keydown", (event) => {
    const { target } = event;
    if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
      if (event.key !== "Escape") return;
      event.preventDefault();
      return target.blur();
    }
    const plain = event.getModifierState("AltGraph") ||
      !(event.ctrlKey || event.metaKey || event.altKey);
    const key = event.key === "=" ? "+" : event.key;
    const binding = all.find(([keys]) => keys.includes(key));
    if (!binding || !plain || help.open) return;
    event.preventDefault();
    binding[2](binding[0].indexOf(key), event);
  });
}
