// Which run it is, how it ended, and the choice of attempt, rank and step name.
/** @import { Model } from "./model.js" */
import { openPlace } from "./actions.js";
import { byId, changeDetector, fill, make } from "./dom.js";
import { counted, duration } from "./format.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {Model} model */
function themeOf(model) {
  return model.state.theme ?? (prefersDark.matches ? "dark" : "light");
}

/** @param {Model} model */
export function switchTheme(model) {
  model.set({ theme: themeOf(model) === "dark" ? "light" : "dark" });
}

/** @param {string} id @param {(index: number) => void} onChoice @returns {(choices: unknown[], chosen: unknown) => void} */
function menu(id, onChoice) {
  const changed = changeDetector();
  const element = byId(id);
  element.onchange = () => onChoice(Number(element.value));
  return (choices, chosen) => {
    if (!changed(JSON.stringify(choices), chosen)) return;
    byId(`${id}-label`).hidden = choices.length < 2;
    fill(
      element,
      ...choices.map((choice, index) =>
        new Option(String(choice), String(index), false, choice === chosen)
      ),
    );
  };
}

/** @param {Model} model @returns {() => void} */
export function header(model) {
  const [changed, rankChanged] = [changeDetector(), changeDetector()];
  const showNames = menu(
    "name",
    (index) => openPlace(model, { name: model.overview.step_names[index] }),
  );
  const showAttempts = menu("attempt", (index) => {
    const { attempt, ranks } = model.overview.attempts[index];
    openPlace(model, {
      attempt,
      rank: ranks.includes(model.place.rank) ? model.place.rank : ranks[0],
    });
  });
  byId("rank").onchange = () => {
    const rank = Number(byId("rank").value);
    if (model.ranks.includes(rank)) openPlace(model, { rank });
    else model.say(`There is no rank ${byId("rank").value}.`);
  };
  byId("pause").onclick = () => model.set({ paused: !model.state.paused });
  byId("theme").onclick = () => switchTheme(model);
  byId("notice").onclick = () => model.say("");
  prefersDark.onchange = model.onChange;

  return () => {
    const { overview, place, ranks, state, rowCount } = model;
    document.documentElement.dataset.theme = themeOf(model);
    byId("notice").hidden = !model.notice;
    if (byId("notice").textContent !== model.notice) byId("notice").textContent = model.notice;
    showNames(overview.step_names, place.name);
    showAttempts(
      overview.attempts.map(({ attempt, side }) => side ?? attempt),
      model.sideOf(place.attempt) ?? place.attempt,
    );
    byId("rank-label").hidden = ranks.length < 2;
    if (rankChanged(place, model.notice)) {
      Object.assign(byId("rank"), { min: ranks[0], max: ranks.at(-1), value: place.rank });
    }
    if (!changed(overview, state.paused, rowCount)) return;

    const running = overview.state === "running";
    document.title = `${overview.title} · stepscope`;
    byId("attempt-label").firstElementChild?.replaceChildren(
      overview.comparison ? "Side" : "Attempt",
    );
    byId("title").textContent = overview.title;
    byId("state").textContent = running && state.paused ? "running, view paused" : overview.state;
    byId("state").className = `badge ${
      running ? "running" : overview.state === "finished" ? "" : "bad"
    }`;
    byId("pause").hidden = !running || !model.source.canFollow;
    byId("pause").textContent = state.paused ? "Resume" : "Pause";
    const started = new Date(overview.start_ms).toLocaleString(undefined, {
      dateStyle: "medium",
      timeStyle: "short",
    });
    const facts = [
      counted(rowCount, "step"),
      duration(overview.duration_ns),
      ranks.length > 1 && counted(ranks.length, "rank"),
      started,
      overview.command,
    ];
    byId("facts").textContent = facts.filter(Boolean).join(" · ");
    byId("alert").hidden = overview.alert.length === 0;
    byId("alert").textContent = overview.alert.join("\n");
    fill(byId("notes"), ...overview.notes.map((note) => make("li", note)));
  };
}
