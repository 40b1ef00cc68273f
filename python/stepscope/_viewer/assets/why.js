// The pinned step beside a typical one, or what a range of steps comes to.
/** @import { Selection, Sheet, Why } from "./data.js" */
/** @import { Model } from "./model.js" */
/** @import { Child } from "./dom.js" */
import { select, zoomTo } from "./actions.js";
import { button, byId, changeDetector, fill, make, swatch, table } from "./dom.js";
import { counted, duration, extra, number, share, stepNumber } from "./format.js";
import { phaseColour, stackOrder } from "./paint.js";

/** @param {Model} model */
export function saySelection({ data: { selection }, place, ranks }) {
  if (!selection) return "";
  const last = selection.end - selection.first > 1 ? `–${stepNumber(selection.last_key)}` : "";
  return `${place.name} ${stepNumber(selection.first_key)}${last}${
    ranks.length > 1 ? ` on rank ${place.rank}` : ""
  }`;
}

/** @param {Why} why */
function account(why) {
  const steps = counted(why.steps, "step");
  const standing = why.slower_steps
    ? `${number(why.slower_steps)} of ${steps} took longer.`
    : `The slowest of ${steps}.`;
  const [first] = why.scopes;
  if (!first || why.extra_ns < why.typical_ns / 10) return `It is not slow. ${standing}`;
  if (!why.has_scopes) return `Thinning left its scopes out. ${standing}`;
  const place = first.path === "(untracked)"
    ? "outside any scope"
    : first.path === "(between steps)"
    ? "in the gap after it"
    : first.path === "(device)"
    ? "on the device"
    : `in ${first.path}`;
  const lost = duration(why.extra_ns);
  return `${
    first.extra_ns >= 0.9 * why.extra_ns
      ? `Its extra ${lost}`
      : `Of its extra ${lost}, ${duration(first.extra_ns)}`
  } was ${place}. ${standing}`;
}

/** @param {string} title @param {string[]} frames */
function stack(title, frames) {
  return make(
    "details",
    make("summary", make("code", title)),
    make("pre.muted", frames.join("\n")),
  );
}

/** @param {Why} why @returns {Child[]} */
function explain(why) {
  const stands = (/** @type {number} */ ns) => ns > Math.max(why.typical_ns / 10, why.extra_ns / 5);
  const { scopes, machine, lines, metrics, lag_ns } = why;
  return [
    make("p", account(why)),
    lag_ns !== null &&
    make("p.muted", `At its end, the device was ${duration(lag_ns)} behind the host.`),
    table(
      ["self time", "this step", "typical", "extra", ...lag_ns === null ? [] : ["hidden"]],
      scopes.map((
        scope,
      ) => [
        scope.path,
        duration(scope.self_ns),
        duration(scope.typical_ns),
        make(stands(scope.extra_ns) ? "span.worse" : "span.muted", extra(scope.extra_ns)),
        ...lag_ns === null ? [] : [scope.hidden_ns ? duration(scope.hidden_ns) : ""],
      ]),
    ),
    lines.length > 0 && make("h3", "Sampled stacks"),
    lines.length > 0 && make("p.muted", "Each sample stands for the 13 ms or so before it."),
    ...lines.map((line) =>
      stack(`${duration(line.sampled_ns)}  ${line.where}, in ${line.scope}`, line.frames)
    ),
    metrics.length > 0 &&
    table(
      ["metric", "this step", "typical"],
      metrics.map((metric) => [metric.name, number(metric.value), number(metric.typical)]),
    ),
    machine && make("h3", `In the ${duration(machine.window_ns)} around it`),
    machine &&
    make(
      "p.muted",
      `Its thread ran ${
        share(Math.min(machine.running_ns, machine.window_ns), machine.window_ns)
      } of the time, and waited for a core ${
        share(Math.min(machine.run_queue_ns, machine.window_ns), machine.window_ns)
      }.`,
    ),
  ];
}

/** @param {Model} model @param {Sheet} sheet @param {Selection} selection @returns {Child[]} */
function sumUp(model, sheet, selection) {
  const count = selection.end - selection.first;
  const phases = stackOrder(sheet.phases).filter((phase) => selection.phase_ns[phase] > 0);
  return [
    make(
      "p",
      `${counted(count, "step")} of ${
        duration(selection.total_ns / count)
      } on average; a typical one takes ${duration(sheet.typical_ns)}.`,
    ),
    button("button.link", () => zoomTo(model, selection), "Zoom to them"),
    button(
      "button.link",
      () => select(model, selection.slowest_row),
      `Slowest: ${stepNumber(selection.slowest_key)}, ${duration(selection.slowest_ns)}`,
    ),
    table(
      ["phase", "per step", "share"],
      phases.map((
        phase,
      ) => [
        make("span", swatch(phaseColour(phase)), sheet.phases[phase]),
        duration(selection.phase_ns[phase] / count),
        share(selection.phase_ns[phase], selection.total_ns),
      ]),
    ),
  ];
}

/** @param {Model} model @returns {Child[]} */
function unfinished(model) {
  const stacks = model.overview.findings.filter(({ kind, rank }) =>
    kind === "hang" && rank === model.place.rank
  ).flatMap((hang) => hang.stacks);
  return [
    make(
      "p",
      model.overview.state === "running"
        ? "It has not finished yet."
        : "It never finished. The timeline shows what was open.",
    ),
    stacks.length > 0 && make("h3", "Stacks"),
    ...stacks.map(({ thread, frames }) => stack(`${thread ?? "a thread"}: ${frames[0]}`, frames)),
  ];
}

/** @param {Model} model @returns {[string, Child[]]} */
function contents(model) {
  const { sheet, selection } = model.data;
  const held = model.source.heldSteps(model.place) ?? [];
  const links = held.map((step) =>
    button("button.link", () => select(model, step.first), stepNumber(step.first_key))
  );
  const choice = held.length ? [make("h3", "Steps in this file"), make("p", ...links)] : [];
  if (!sheet?.rows) {
    return ["No steps", [
      make(
        "p.muted",
        "Mark them with steps(), step() or mark_step(), or record with stepscope run.",
      ),
    ]];
  }
  if (!selection) {
    return ["Not in this file", [
      make(
        "p",
        "It has the detail of the typical and the notable steps; stepscope view has every step.",
      ),
      ...choice,
    ]];
  }
  const body = selection.why
    ? explain(selection.why)
    : selection.end - selection.first > 1 || selection.finished
    ? sumUp(model, sheet, selection)
    : unfinished(model);
  const against = selection.why ? `, typically ${duration(selection.why.typical_ns)}` : "";
  return [`${saySelection(model)}: ${duration(selection.total_ns)}${against}`, [
    ...body,
    ...choice,
  ]];
}

/** @param {Model} model @returns {() => void} */
export function why(model) {
  const changed = changeDetector();
  return () => {
    if (model.data.selection === undefined || !changed(model.data.selection, model.place)) return;
    const [title, children] = contents(model);
    byId("why-title").textContent = title;
    fill(byId("why"), ...children);
  };
}
