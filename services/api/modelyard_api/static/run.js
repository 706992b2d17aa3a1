// One run: its figures, the picture of its steps, and the step that is chosen.

import { cancelRun, resumeRun } from "./actions.js";
import { get, runPath } from "./api.js";
import { h, refiller } from "./dom.js";
import { stepFinder } from "./finder.js";
import { count, dollars, moment, spent, took, words } from "./format.js";
import { Graph } from "./graph.js";
import { isMoving, isUnanswered, toneOf } from "./statuses.js";
import { stepPanel } from "./step.js";
import { badge, button, card, facts, heading, notice, verbatim } from "./widgets.js";

export function runPage(runId, { choices, remember, refresh }) {
  let run;
  const graph = new Graph(choose);
  const finder = stepFinder(graph, choose);
  const panel = stepPanel(runId, goTo, (step) => resumeRun(run, step, refresh));
  const [top, outcome] = [h("div"), h("div", { class: "outcome" })];
  const picture = h(
    "section",
    { class: "card", "aria-label": "Steps" },
    finder.element,
    graph.element,
  );
  const workspace = h("div", { class: "workspace", hidden: true }, picture, panel.element);

  const showSummary = refiller(top, ({ canResume, ...latest }) => {
    const canCancel = isMoving(latest) || latest.status === "waiting";
    return summary(latest, [
      canResume &&
        button("Resume", () => resumeRun(run, null, refresh), {
          class: !isMoving(latest) && "primary",
        }),
      canCancel && button("Cancel run", () => cancelRun(run, refresh)),
    ]);
  });
  const showReport = refiller(outcome, (text) => text && card("Outcome", verbatim("Report", text)));

  // A council can succeed without one of its members, and is then over.
  const canResumeFrom = (step) => run.status !== "succeeded" && isUnanswered(step);

  function choose(stepId) {
    remember("step", stepId);
    showStep();
    graph.reveal();
  }

  function goTo(stepId) {
    choose(stepId);
    graph.focus();
  }

  function showStep() {
    const step = run.steps.find(({ id }) => id === choices.get("step")) ?? mostTelling(run.steps);
    graph.select(step.id);
    panel.show({ ...step, canResume: canResumeFrom(step) && step.takes_texts });
  }

  return {
    element: [top, outcome, workspace],
    load: () => get(`${runPath(runId)}/outline`),
    show(latest) {
      const isFirst = !run;
      const { steps, report, ...rest } = (run = latest);
      workspace.hidden = false;
      showSummary({ ...rest, canResume: steps.some(canResumeFrom) });
      showReport(report);
      graph.draw(steps);
      finder.show(steps);
      showStep();
      if (isFirst && !report) graph.reveal();
    },
    // A run that stopped short may be resumed from somewhere else.
    pauseMs: () => (isMoving(run) ? 1000 : run.status === "succeeded" ? Infinity : 5000),
  };
}

/** The step to show until the reader chooses: one that needs them, or else the first. */
function mostTelling(steps) {
  return steps.find((step) => ["bad", "waiting"].includes(toneOf(step.status))) ?? steps[0];
}

function summary(run, actions) {
  const cap = run.max_cost_usd === null ? "" : ` of ${dollars(run.max_cost_usd)}`;
  return [
    heading(run.title || run.id, actions),
    facts({
      Status: badge(run.status),
      Settled: `${count(run.steps_settled)} / ${count(run.steps_total)}`,
      Cost: spent(run) + cap,
      Tokens: `${count(run.input_tokens)} in, ${count(run.output_tokens)} out`,
      Started: moment(run.created_at),
      ...(run.finished_at && { Took: took(run) }),
      Kind: words(run.kind),
      Owner: run.owner,
      Id: h("code", {}, run.id),
    }),
    notice(toneOf(run.status), run.error?.message),
    notice("waiting", run.note),
  ];
}
