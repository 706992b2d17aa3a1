// Figures as people read them.

export const count = (number) => number.toLocaleString("en-US");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const withoutVendor = (model) => model.replace(/^[^:]*:(.*\/)?(?=.)/, "");
/** A council's steps are titled with their models, which says less than their ids do. */
export const nameOf = (step) => (step.model.endsWith(step.title) ? step.id : step.title);
export const words = (name) => name.replaceAll("_", " ");

/** Rounded down, so that 100% means that nothing failed. */
export function percent(part, whole) {
  return whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "–";
}

export function dollars(usd) {
  if (usd === null) return "cost unknown";
  const digits = usd === 0 || usd >= 1 ? 2 : usd < 0.001 ? 6 : 4;
  const fixed = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${usd.toLocaleString("en-US", fixed)}`;
}

/** The cost of a run, a model or a person. Calls with no known price never pass as free. */
export function spent({ cost_usd, unpriced_attempts }) {
  if (!unpriced_attempts) return dollars(cost_usd);
  return cost_usd ? `${dollars(cost_usd)} + ${count(unpriced_attempts)} unpriced` : dollars(null);
}

export function duration(ms) {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  const seconds = Math.floor(ms / 1000);
  if (seconds < 60) return `${(ms / 1000).toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export function moment(iso) {
  const parts = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return new Date(iso).toLocaleString([], parts);
}

export function took({ created_at, finished_at }) {
  return finished_at ? duration(new Date(finished_at) - new Date(created_at)) : "–";
}
