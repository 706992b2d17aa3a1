// Where steps go in the picture.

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

/** An SVG path from one step's element to another's: side to side for cards, else centre to centre. */
export function curve(from, to, areCards) {
  const middle = (node) => node.offsetTop + node.offsetHeight / 2;
  const inset = areCards ? 0 : from.offsetWidth / 2;
  const [start, end] = [from.offsetLeft + from.offsetWidth - inset, to.offsetLeft + inset];
  const bend = (start + end) / 2;
  return `M${start} ${middle(from)}C${bend} ${middle(from)} ${bend} ${middle(to)} ${end} ${middle(to)}`;
}
