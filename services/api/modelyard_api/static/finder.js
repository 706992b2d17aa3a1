// Find steps in the picture, by status or by text.

import { h, refiller } from "./dom.js";
import { count, words } from "./format.js";
import { toneOf } from "./statuses.js";
import { button } from "./widgets.js";

export function stepFinder(graph, choose) {
  let steps = [];
  let onlyStatus = null;
  const search = h("input", {
    type: "search",
    "aria-label": "Find a step",
    placeholder: "Find a step; Enter for the next",
    oninput: update,
    onkeydown: (event) => event.key === "Enter" && chooseNext(),
  });
  const chips = h("div", { class: "row" });
  const showChips = refiller(chips, ({ tally }) => tally.map(chip));

  function chip([status, number]) {
    function toggle() {
      onlyStatus = onlyStatus === status ? null : status;
      update();
      if (onlyStatus) chooseNext();
    }
    return button(`${count(number)} ${words(status)}`, toggle, {
      class: "badge",
      "data-key": status,
      "data-tone": toneOf(status),
      "aria-pressed": String(status === onlyStatus),
    });
  }

  function matches({ id, title, model, status }) {
    const hasText = `${id}\n${title}\n${model}`.toLowerCase().includes(search.value.toLowerCase());
    return hasText && [null, status].includes(onlyStatus);
  }

  function chooseNext() {
    const at = steps.findIndex(({ id }) => id === graph.selected);
    const next = steps.slice(at + 1).find(matches) ?? steps.find(matches);
    if (next) choose(next.id);
  }

  function update() {
    const byStatus = Map.groupBy(steps, (step) => step.status);
    if (!byStatus.has(onlyStatus)) onlyStatus = null;
    const tally = [...byStatus].map(([status, members]) => [status, members.length]).sort();
    showChips({ tally, onlyStatus });
    graph.highlight(new Set(steps.filter(matches).map(({ id }) => id)));
  }

  return {
    element: h("div", { class: "finder" }, chips, search),
    show(latest) {
      steps = latest;
      update();
    },
  };
}
