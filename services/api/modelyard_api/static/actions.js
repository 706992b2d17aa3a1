// Cancel and resume. Each asks first, in a dialog that refreshes of the page leave alone.

import { post, runPath } from "./api.js";
import { h } from "./dom.js";
import { dollars, spent } from "./format.js";
import { button, field, form } from "./widgets.js";

export function cancelRun(run, done) {
  const warning =
    "Calls in flight are aborted. Finished steps are kept, and the run can be resumed.";
  ask("Cancel this run?", h("p", {}, warning), "Cancel run", async () => {
    await post(`${runPath(run.id)}/cancel`);
    done();
  });
}

/** With a `step`, the dialog also takes an output for it, or the context that it lacks. */
export function resumeRun(run, step, done) {
  const cap = run.max_cost_usd === null ? "no cap" : `a cap of ${dollars(run.max_cost_usd)}`;
  const content = [
    h("p", {}, "Every step that has no answer is tried again. Finished steps are kept."),
    step && [
      field("Your output, in place of a model's", h("textarea", { name: "output", rows: 6 })),
      field("Or more context for the model", h("textarea", { name: "context", rows: 3 })),
    ],
    field(
      "New cap, in US dollars",
      h("input", { name: "cap", type: "number", min: 0, step: "any" }),
    ),
    h("p", { class: "muted" }, `Spent so far: ${spent(run)}, with ${cap}.`),
  ];
  ask(step ? `Resume from ${step.id}` : "Resume this run", content, "Resume", async (typed) => {
    const byStep = (text) => (text?.trim() ? { [step.id]: text } : {});
    await post(`${runPath(run.id)}/resume`, {
      outputs: byStep(typed.output),
      context: byStep(typed.context),
      max_cost_usd: typed.cap ? Number(typed.cap) : null,
    });
    done();
  });
}

function ask(title, content, verb, submit) {
  const close = () => dialog.close();
  const buttons = [h("button", { class: "primary" }, verb), button("Back", close)];
  const dialog = h(
    "dialog",
    { class: "card", "aria-label": title, onclose: () => dialog.remove() },
    form([h("h2", {}, title), content], buttons, (typed) => submit(typed).then(close)),
  );
  document.body.append(dialog);
  dialog.showModal();
}
