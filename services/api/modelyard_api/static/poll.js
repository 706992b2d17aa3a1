// Keep a page fresh.

import { ApiError } from "./api.js";

// A pause is at least this many times as long as the last load, so a big run asks less often.
const PAUSES_PER_LOAD = 5;

export class Poller {
  #timer;
  #turn = 0;
  #stopped = false;

  /** `view` has `load()`, `show(data)` and `pauseMs(data)`. `report` gets an error, or null. */
  constructor(view, report) {
    this.view = view;
    this.report = report;
  }

  async refresh() {
    clearTimeout(this.#timer);
    const turn = ++this.#turn;
    const started = performance.now();
    const [outcome] = await Promise.allSettled([this.view.load()]);
    if (this.#stopped || turn !== this.#turn) return;
    this.report(outcome.reason ?? null);
    if (outcome.status === "fulfilled") {
      this.view.show(outcome.value);
      const slowest = PAUSES_PER_LOAD * (performance.now() - started);
      this.#again(Math.max(this.view.pauseMs(outcome.value), slowest));
    } else if (outcome.reason instanceof ApiError && outcome.reason.mayPass) {
      this.#again(2000);
    }
  }

  stop() {
    this.#stopped = true;
    clearTimeout(this.#timer);
  }

  #again(pauseMs) {
    if (this.#stopped || pauseMs === Infinity) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#again(500) : this.refresh()), pauseMs);
  }
}
