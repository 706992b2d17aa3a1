// The list of runs, newest first.

import { get } from "./api.js";
import { meter } from "./charts.js";
import { h, refiller } from "./dom.js";
import { count, moment, spent, took, words } from "./format.js";
import { RUN_STATUSES, toneOf } from "./statuses.js";
import { badge, button, empty, heading, select, table } from "./widgets.js";

const PAGE_SIZE = 50;

const COLUMNS = [
  ["Run", link, "wide"],
  ["Status", (run) => badge(run.status)],
  ["Kind", (run) => words(run.kind)],
  ["Owner", (run) => run.owner],
  ["Steps settled", progress],
  ["Cost", spent, "figure"],
  ["Took", took, "figure"],
  ["Started", (run) => moment(run.created_at), "figure"],
];

export function runsPage({ choices, remember, refresh }) {
  const status = () => choices.get("status") ?? "";
  const offset = () => Number(choices.get("offset"));

  function go(newStatus, newOffset) {
    remember("status", newStatus);
    remember("offset", newOffset);
    refresh();
  }

  function list({ runs, skipped }) {
    const turn = (label, pages) => button(label, () => go(status(), skipped + pages * PAGE_SIZE));
    const none = status() ? `No run is ${status()}.` : "No runs yet. Try “modelyard ask”.";
    const turns = [skipped > 0 && turn("Newer", -1), runs.length > PAGE_SIZE && turn("Older", 1)];
    return [
      runs.length ? table(COLUMNS, runs.slice(0, PAGE_SIZE)) : empty(none),
      h("div", { class: "row pager" }, turns),
    ];
  }

  const statuses = [["", "Any status"], ...RUN_STATUSES.map((each) => [each, each])];
  const filter = select("Status", statuses, status(), (chosen) => go(chosen, 0));
  const body = h("div", { class: "card" });
  return {
    element: [heading("Runs", filter), body],
    async load() {
      // One more than is shown, to learn whether there is another page.
      const query = { status: status(), offset: offset(), limit: PAGE_SIZE + 1 };
      return { ...(await get("v1/runs", query)), skipped: query.offset };
    },
    show: refiller(body, list),
    pauseMs: () => 2000,
  };
}

function link(run) {
  return h("a", { href: `#/runs/${run.id}`, "data-key": run.id }, run.title || run.id);
}

function progress({ status, steps_settled, steps_total }) {
  const label = `${count(steps_settled)} / ${count(steps_total)}`;
  return meter(steps_settled / steps_total, label, toneOf(status));
}
