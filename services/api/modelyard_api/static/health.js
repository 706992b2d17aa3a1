// What is degraded, the workers, and the providers' breakers.

import { get } from "./api.js";
import { h, refiller } from "./dom.js";
import { badge, card, empty, heading, notice, table } from "./widgets.js";

const BREAKER_MEANINGS = {
  closed: "Calls go through.",
  "half-open": "The next call decides whether it has recovered.",
  open: "Calls go to the next model in their chain.",
};

const listed = (names) => names.join(", ") || "–";

const meaning = ({ state, openFor }) =>
  openFor ? `It is open only for ${listed(openFor)}.` : BREAKER_MEANINGS[state];

const WORKER_COLUMNS = [
  ["Worker", (worker) => worker.name],
  ["State", (worker) => badge(worker.alive ? "alive" : "silent")],
  ["Serves", (worker) => worker.only_for ?? "everybody"],
  ["Providers", (worker) => listed(worker.providers), "wraps"],
  ["Local models", (worker) => listed(worker.local_models), "wraps"],
  ["Repositories", (worker) => listed(worker.repos), "wraps"],
];

const BREAKER_COLUMNS = [
  ["Provider or model", (breaker) => breaker.name],
  ["State", (breaker) => badge(breaker.state)],
  ["Meaning", meaning],
  ["Recent failures", (breaker) => breaker.recentFailures, "figure"],
];

export function healthPage() {
  const body = h("div", { class: "stack" });
  return {
    element: [heading("Health"), body],
    load,
    show: refiller(body, render),
    pauseMs: () => 3000,
  };
}

async function load() {
  const [{ degraded }, { workers }, models] = await Promise.all(
    ["ready", "v1/workers", "v1/models"].map((path) => get(path)),
  );
  const breakers = Object.entries(models.breakers).map(([name, state]) => ({ name, ...state }));
  breakers.sort((a, b) => (a.state === "closed") - (b.state === "closed"));
  return { degraded, workers, breakers, note: models.note };
}

function render({ degraded, workers, breakers, note }) {
  const noBreakers = degraded.redis ? "Unknown without Redis." : "All are closed.";
  return [
    Object.entries(degraded).map(([part, fault]) => notice("bad", `${part}: ${fault}`)),
    notice("waiting", note),
    card(
      "Workers",
      workers.length ? table(WORKER_COLUMNS, workers) : empty("None has been heard from."),
    ),
    card("Breakers", breakers.length ? table(BREAKER_COLUMNS, breakers) : empty(noBreakers)),
  ];
}
