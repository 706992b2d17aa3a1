// Spend and success: by day, by model and by person.

import { get } from "./api.js";
import { columns, meter } from "./charts.js";
import { h, refiller } from "./dom.js";
import { count, counted, dollars, percent, spent } from "./format.js";
import { card, empty, facts, heading, select, table } from "./widgets.js";

const PERIODS = ["7", "31", "90"].map((days) => [days, `Last ${days} days`]);
const DAY_MS = 86_400_000;
const NOTHING = {
  attempts: 0,
  succeeded: 0,
  unpriced_attempts: 0,
  input_tokens: 0,
  output_tokens: 0,
  cost_usd: 0,
};

export function spendPage({ user, choices, remember, refresh }) {
  const days = () => choices.get("days") ?? "31";
  const period = select("Period", PERIODS, days(), (chosen) => {
    remember("days", chosen);
    refresh();
  });
  const body = h("div", { class: "stack" });
  return {
    element: [heading(user.is_admin ? "Spend" : "Your spend", period), body],
    load: async () => ({
      ...(await get("v1/stats", { days: days() })).spend,
      days: Number(days()),
    }),
    show: refiller(body, (report) => plots(report, user.monthly_budget_usd)),
    pauseMs: () => 10_000,
  };
}

function plots({ since, days, by_day, by_model, by_user }, budget) {
  const total = sum(Object.values(by_day));
  if (!total.attempts)
    return h("div", { class: "card" }, empty("No model was called in this time."));
  const totals = {
    Spent: spent(total),
    Calls: count(total.attempts),
    Succeeded: percent(total.succeeded, total.attempts),
    Tokens: count(total.input_tokens + total.output_tokens),
    ...(budget !== null && { "Monthly budget": dollars(budget) }),
  };
  return [
    facts(totals, { class: "tiles" }),
    card("By day, in UTC", columns(daily(by_day, since, days), dollars)),
    card("By model", breakdown("Model", by_model)),
    card("By person", breakdown("Person", by_user)),
  ];
}

function sum(spendings) {
  const totalOf = (name) => spendings.reduce((total, each) => total + each[name], 0);
  return Object.fromEntries(Object.keys(NOTHING).map((name) => [name, totalOf(name)]));
}

/** Days with no calls are not in the report, but have their place on the axis. */
function daily(byDay, since, days) {
  return Array.from({ length: days }, (_, index) => {
    const name = new Date(Date.parse(since) + index * DAY_MS).toISOString().slice(0, 10);
    const day = byDay[name] ?? NOTHING;
    return { name, value: day.cost_usd, detail: `${spent(day)}, ${counted(day.attempts, "call")}` };
  });
}

function breakdown(title, byName) {
  const rows = Object.entries(byName).map(([name, spending]) => ({ name, ...spending }));
  rows.sort((a, b) => b.cost_usd - a.cost_usd || b.attempts - a.attempts);
  const success = ({ succeeded, attempts }) =>
    meter(succeeded / attempts, percent(succeeded, attempts), "good");
  return table(
    [
      [title, (row) => row.name, "wide"],
      ["Spent", (row) => meter(row.cost_usd / rows[0].cost_usd, spent(row), "busy"), "plot"],
      ["Calls that succeeded", success, "plot rate"],
      ["Calls", (row) => count(row.attempts), "figure calls"],
    ],
    rows,
  );
}
