// Plots, drawn as plain boxes so that they follow the theme and the window's width.

import { h } from "./dom.js";

/** A horizontal bar, filled to `share` of its length, with its figure beside it. */
export function meter(share, label, tone) {
  const bar = h("span", { class: "bar", "data-tone": tone, style: `--share: ${share || 0}` });
  return h("span", { class: "meter" }, bar, h("span", {}, label));
}

/** A column for each point, which has a `name`, a `value` and a `detail` to show on hover. */
export function columns(points, format) {
  const top = Math.max(...points.map(({ value }) => value));
  const column = ({ name, value, detail }) => {
    const style = `--share: ${value / top || 0}`;
    return h("div", { role: "img", title: `${name}: ${detail}`, style });
  };
  const labels = (kind, texts) =>
    h(
      "div",
      { class: kind },
      texts.map((text) => h("span", {}, text)),
    );
  return h(
    "div",
    { class: "chart" },
    labels("y-axis", [top, top / 2, 0].map(format)),
    h("div", { class: "columns" }, points.map(column)),
    labels("x-axis", [points[0].name, points.at(-1).name]),
  );
}
