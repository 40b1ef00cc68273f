// The part of the address after "#" holds what is shown, so that a link shows the same.
/** @import { Model } from "./model.js" */

const THEMES = ["light", "dark"];

/** @param {Model} model */
export async function readAddress(model) {
  const fields = new URLSearchParams(location.hash.slice(1));
  const { attempts, step_names, findings } = model.overview;
  const number = (/** @type {string} */ name) => fields.has(name) ? Number(fields.get(name)) : null;
  const range = (/** @type {string} */ name) => fields.get(name)?.split("..").slice(0, 2);
  // With nothing asked for, it starts from the answer.
  const top = findings.find((finding) => finding.step_name !== null);
  const { attempt, ranks } =
    attempts.find((each) => each.attempt === (number("attempt") ?? top?.attempt)) ??
      attempts[attempts.length - 1];
  const rank = ranks.find((each) => each === (number("rank") ?? top?.rank)) ?? ranks[0];
  const name = step_names.find((each) => each === (fields.get("name") ?? top?.step_name)) ??
    step_names[0] ?? null;
  await model.open({ attempt, rank, name }, { view: range("view"), selected: range("steps") });
  const [from, until] = range("time")?.map(Number) ?? [];
  model.set({
    part: from >= 0 && until > from && until < 2 ** 53 ? { from, until } : null,
    find: fields.get("find") ?? "",
    allPlots: fields.get("plots") === "all",
    theme: THEMES.find((theme) => theme === fields.get("theme")) ?? null,
  });
}

/** @param {Model} model */
export function writeAddress(model) {
  const { state, place, keys, overview } = model;
  const range = (/** @type {unknown[] | undefined | null} */ ends) =>
    ends && [...new Set(ends)].join("..");
  const fields = {
    attempt: overview.attempts.length > 1 ? place.attempt : null,
    rank: model.ranks.length > 1 ? place.rank : null,
    name: overview.step_names.length > 1 ? place.name : null,
    steps: range(keys.selected),
    view: range(keys.view),
    time: range(state.part && [state.part.from, state.part.until].map(Math.round)),
    find: state.find || null,
    plots: state.allPlots ? "all" : null,
    theme: state.theme,
  };
  const given = Object.entries(fields).filter(([, value]) => value != null);
  const hash = String(new URLSearchParams(given.map(([name, value]) => [name, String(value)])));
  // A notebook's frame has no address to change.
  if (location.protocol === "about:" || hash === location.hash.slice(1)) return;
  try {
    history.replaceState(null, "", "#" + hash);
  } catch (error) {
    // Safari allows only so many changes a minute.
    if (!(error instanceof DOMException)) throw error;
  }
}
