// Where steps go in the picture.

// Between cards, as in graph.css.
const COLUMN_GAP = 40;
const ROW_GAP = 14;

/** Steps by phase. Each goes near those that it needs, so that few lines cross. */
export function columnsOf(steps) {
  const heights = new Map();
  const phases = [...Map.groupBy(steps, (step) => step.phase)].sort(([a], [b]) => a - b);
  return phases.map(([, members]) => {
    const pulls = new Map(members.map((step) => [step, pullOn(step, heights)]));
    const column = members.toSorted((a, b) => pulls.get(a) - pulls.get(b));
    column.forEach((step, row) => heights.set(step.id, (row + 0.5) / column.length));
    return column;
  });
}

function pullOn(step, heights) {
  const sum = step.needs.reduce((total, id) => total + (heights.get(id) ?? 0), 0);
  return sum / (step.needs.length || 1);
}

/** An SVG path between two cards. It passes any phases between them in the gap between two rows. */
export function lineBetweenCards(from, to) {
  const start = [from.offsetLeft + from.offsetWidth, centreOf(from)[1]];
  const end = [to.offsetLeft, centreOf(to)[1]];
  if (from.parentElement.nextElementSibling === to.parentElement) {
    return `M${start}${bend(start, end)}`;
  }
  const lane =
    from.offsetTop + (start[1] > end[1] ? -ROW_GAP / 2 : from.offsetHeight + ROW_GAP / 2);
  const [entry, exit] = [start[0] + COLUMN_GAP, end[0] - COLUMN_GAP].map((x) => [x, lane]);
  return `M${start}${bend(start, entry)}L${exit}${bend(exit, end)}`;
}

export function lineBetweenCells(from, to) {
  return `M${centreOf(from)}L${centreOf(to)}`;
}

function bend([x1, y1], [x2, y2]) {
  const halfway = (x1 + x2) / 2;
  return `C${halfway},${y1} ${halfway},${y2} ${x2},${y2}`;
}

function centreOf(element) {
  return [
    element.offsetLeft + element.offsetWidth / 2,
    element.offsetTop + element.offsetHeight / 2,
  ];
}
