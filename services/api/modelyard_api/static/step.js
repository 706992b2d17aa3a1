// The chosen step in full. Its texts are fetched only now, since a run can hold megabytes of them.

import { get, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { count, dollars, duration, nameOf } from "./format.js";
import { toneOf } from "./statuses.js";
import { badge, button, empty, facts, notice, verbatim } from "./widgets.js";

const MOST_NEEDS = 20;
// An arrow key that is held down passes many steps, and none of those need be fetched.
const SETTLE_MS = 100;

export function stepPanel(runId, choose, resume) {
  const [top, texts] = [h("div"), h("div")];
  let shown = null;
  let timer;

  function show(outline) {
    if (JSON.stringify(outline) === JSON.stringify(shown)) return;
    const textsStillHold = outline.id === shown?.id && outline.status === shown.status;
    if (!textsStillHold) fill(texts, empty("Loading…"));
    shown = outline;
    fill(top, overview(outline, choose));
    clearTimeout(timer);
    timer = setTimeout(() => load(outline), SETTLE_MS);
  }

  async function load(outline) {
    try {
      const { steps } = await get(runPath(runId), { step: outline.id });
      if (shown === outline) fill(texts, details(steps[0], outline.canResume && resume));
    } catch (error) {
      if (shown !== outline) return;
      shown = null; // so that the next refresh, or a click, tries again
      fill(texts, notice("bad", error.message));
    }
  }

  return { element: h("aside", { class: "card panel", "aria-label": "Step" }, top, texts), show };
}

function overview(step, choose) {
  const needs = step.needs.slice(0, MOST_NEEDS);
  const links = needs.map((id) => button(id, () => choose(id), { class: "link" }));
  const more =
    step.needs.length > needs.length && `and ${count(step.needs.length - needs.length)} more`;
  return [
    h("div", { class: "heading" }, h("h2", {}, nameOf(step)), badge(step.status)),
    facts({
      Id: h("code", {}, step.id),
      Model: step.model,
      ...(step.attempts && { Time: duration(step.latency_ms), Cost: dollars(step.cost_usd) }),
      ...(needs.length && { Needs: h("div", { class: "row" }, links, more) }),
    }),
    step.caveats.map((caveat) => notice("waiting", caveat)),
  ];
}

function details(step, resume) {
  const part = (title, text) => text && [h("h3", {}, title), verbatim(title, text)];
  // Text from a step that did not succeed, such as a question or a rejected draft, is no answer.
  const replyTitle = step.status === "succeeded" ? "Output" : "Reply, not accepted as an answer";
  return [
    notice(toneOf(step.status), step.error),
    resume && button("Give output or context", () => resume(step)),
    part(replyTitle, step.output),
    part("What was asked", step.prompt),
    part("Progress", !step.output && step.progress.join("\n")),
    step.attempts.length > 0 && [h("h3", {}, "Attempts"), h("ol", {}, step.attempts.map(attempt))],
  ];
}

function attempt({ model, outcome, error, worker, latency_ms, cost_usd, ...usage }) {
  const tokens = `${count(usage.input_tokens)} + ${count(usage.output_tokens)} tokens`;
  const cost = (usage.estimated && cost_usd ? "about " : "") + dollars(cost_usd);
  return h(
    "li",
    { class: "attempt" },
    h("div", { class: "row" }, badge(outcome), model),
    h("div", { class: "muted" }, [duration(latency_ms), tokens, cost].join(" · ")),
    h("div", { class: "muted" }, `on ${worker}`),
    error && h("div", {}, error),
  );
}
