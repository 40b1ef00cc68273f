/** @import { Overview, Source } from "./data.js" */
import { readAddress, writeAddress } from "./address.js";
import { ServerSource } from "./data.js";
import { byId } from "./dom.js";
import { FileSource } from "./file_source.js";
import { findings } from "./findings.js";
import { header } from "./header.js";
import { heatMap } from "./heat.js";
import { listenToKeys } from "./keys.js";
import { Model } from "./model.js";
import { plots } from "./plots.js";
import { GUTTER } from "./step_axis.js";
import { stepStrip } from "./strip.js";
import { summaries } from "./summaries.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";
import { why } from "./why.js";

const POLL_MS = 1000;
const POLL_AFTER_THE_END_MS = 5000; // the job may be restarted

/** @param {Model} model */
async function follow(model) {
  for (let took = 0, failure = "";;) {
    const usual = model.overview.state === "running" ? POLL_MS : POLL_AFTER_THE_END_MS;
    // The server may share its cores with the job.
    await new Promise((resolve) => setTimeout(resolve, Math.max(usual, 4 * took)));
    if (model.state.paused || model.busy || document.hidden) continue;
    const began = performance.now();
    try {
      const overview = await model.source.ask("overview", { poll: 1 });
      if (failure && model.notice === failure) model.say("");
      if (overview && overview.revision !== model.overview.revision && !model.state.paused) {
        await model.run(() => model.follow(overview));
      }
    } catch (error) {
      model.say(failure = /** @type {Error} */ (error).message);
    }
    took = performance.now() - began;
  }
}

/** @param {Model} model */
function offerTextReport(model) {
  const details = byId("text-report");
  details.ontoggle = () =>
    model.run(async () => {
      const text = await model.source.ask("text_report", {});
      details.querySelector("pre")?.replaceChildren(text ?? "");
    });
}

/** @param {Source} source */
async function start(source) {
  const overview = /** @type {Overview} */ (await source.ask("overview", { poll: 1 }));
  let frame = 0;
  const model = new Model(source, overview, () => {
    document.body.ariaBusy = "true";
    frame ||= requestAnimationFrame(draw);
  });
  const panels = [header, summaries, findings, stepStrip, heatMap, plots, timeline, why, tree].map((
    panel,
  ) => panel(model));
  function draw() {
    frame = 0;
    for (const drawPanel of panels) drawPanel();
    if (!model.busy && model.data.sheet) writeAddress(model);
    document.body.ariaBusy = String(model.busy);
  }
  function measure() {
    model.pixels = Math.max(Math.round(byId("strip").clientWidth - GUTTER), 100);
    model.sync();
  }
  listenToKeys(model);
  offerTextReport(model);
  measure();
  new ResizeObserver(measure).observe(document.body);
  addEventListener("hashchange", () => model.run(() => readAddress(model)));
  await model.run(() => readAddress(model));
  if (source.canFollow) follow(model);
}

const contents = document.getElementById("contents")?.textContent;
start(contents ? new FileSource(JSON.parse(contents)) : new ServerSource()).catch((error) => {
  byId("notice").textContent = error.message;
  byId("notice").hidden = false;
});
