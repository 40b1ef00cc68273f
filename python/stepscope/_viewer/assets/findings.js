/** @import { Finding } from "./data.js" */
/** @import { Model } from "./model.js" */
import { showFinding } from "./actions.js";
import { button, byId, changeDetector, fill, make } from "./dom.js";

const FEW = 4;

/** @param {string} text  with code between backticks */
function withCode(text) {
  return text.split("`").map((part, index) => index % 2 ? make("code", part) : part);
}

/** @param {Model} model @param {Finding} finding @param {number} index */
function card(model, finding, index) {
  const facts = [
    model.ranks.length > 1 && finding.ranks,
    finding.steps && `${finding.step_name} ${finding.steps}`,
  ];
  const element = button(
    "button.finding",
    () => showFinding(model, index),
    make(
      "span.head",
      make("span.place", String(index + 1)),
      make("b", [model.sideOf(finding.attempt), finding.kind].filter(Boolean).join(": ")),
      make("span.worse", finding.gain),
    ),
    make("span", ...withCode(finding.summary)),
    finding.where && make("code", finding.where),
    make("span.muted", ...withCode(finding.advice)),
  );
  element.title = facts.filter(Boolean).join(", ");
  return element;
}

/** @param {Model} model @returns {() => void} */
export function findings(model) {
  const changed = changeDetector();
  const list = byId("findings");
  let all = false;
  return () => {
    const { findings, nothing_found } = model.overview;
    all ||= (model.state.finding ?? 0) >= FEW;
    if (changed(JSON.stringify(findings), nothing_found, all, model.ranks.length)) {
      const shown = all ? findings : findings.slice(0, FEW);
      const showAll = () => {
        all = true;
        model.onChange();
      };
      fill(
        list,
        ...shown.map((finding, index) => card(model, finding, index)),
        findings.length === 0 &&
          make("p.finding", make("b", "Findings"), nothing_found),
        shown.length < findings.length &&
          button("button.link", showAll, `${findings.length - FEW} more`),
      );
    }
    list.querySelectorAll("button.finding").forEach((each, index) =>
      each.setAttribute("aria-pressed", String(index === model.state.finding))
    );
  };
}
