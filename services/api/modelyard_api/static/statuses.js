// What the statuses of runs, steps, breakers and workers mean to someone looking.

const TONES = {
  good: ["succeeded", "ok", "closed", "alive"],
  busy: ["running"],
  idle: ["pending", "ready", "queued"],
  waiting: ["waiting", "handed_back", "needs_context", "conflicted", "over_budget", "half-open"],
  off: ["held", "skipped", "cancelled"],
};

/** Whatever is not known to be well, such as an attempt's many kinds of failure, is bad. */
export function toneOf(status) {
  return Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "bad";
}

export const RUN_STATUSES = ["queued", "running", "waiting", "succeeded", "failed", "cancelled"];

export const isMoving = (run) => ["queued", "running"].includes(run.status);

/** A step that has settled with no answer, which a resume tries again. */
export const isUnanswered = (step) => ["waiting", "off", "bad"].includes(toneOf(step.status));
