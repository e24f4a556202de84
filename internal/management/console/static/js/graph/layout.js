// Places a graph on a grid, so that messages flow from left to right.
//
// Each node gets a column and a row. An edge that skips columns gets a row of its
// own, so it never runs through a node, and one that closes a cycle is marked as
// going back.

// Returns the nodes so that all edges but those marked back lead to later ones.
function sort(nodes, edgesFrom, edges) {
  const [order, open, seen] = [[], new Set(), new Set()];
  function visit(node) {
    if (seen.has(node)) return;
    seen.add(node);
    open.add(node);
    for (const edge of edgesFrom(node)) {
      edge.back = open.has(edge.to);
      visit(edge.to);
    }
    open.delete(node);
    order.push(node);
  }
  // A cycle is best entered where applications publish, which is likeliest at an
  // exchange that nothing leads to, and else at the one with the most bindings.
  const entered = (node, kind) => edges.some((edge) => edge.to === node && (!kind || edge.kind === kind));
  const rank = (node) => entered(node) + entered(node, 'dead-letter') + (node.kind === 'queue') * 3;
  const starts = nodes.toSorted((a, b) => rank(a) - rank(b) || (entered(a) ? edgesFrom(b).length - edgesFrom(a).length : 0));
  starts.forEach(visit);
  return { order: order.reverse(), starts };
}

export function layOut({ nodes, edges }) {
  const grouped = Map.groupBy(edges, (edge) => edge.from);
  const { order, starts } = sort(nodes, (node) => grouped.get(node) ?? [], edges);
  const forward = (node) => (grouped.get(node) ?? []).filter((edge) => !edge.back);

  const first = nodes.some((node) => node.kind === 'exchange') ? 1 : 0;
  for (const node of nodes) node.column = node.kind === 'queue' ? first : 0;
  for (const node of order) for (const { to } of forward(node)) to.column = Math.max(to.column, node.column + 1);

  // Each leaf takes the next row, and a parent the middle of its children's,
  // though never so far from the first that it would be out of sight.
  let rows = 0;
  const placed = new Set();
  function place(node) {
    placed.add(node);
    const taken = [];
    for (const edge of forward(node)) {
      if (!placed.has(edge.to)) taken.push(edge.row = place(edge.to));
      else if (edge.to.column > node.column + 1) taken.push(edge.row = rows++);
    }
    return node.row = taken.length ? Math.min((taken[0] + taken.at(-1)) / 2, taken[0] + 3) : rows++;
  }
  for (const node of starts) if (!placed.has(node)) place(node);
  return { rows, columns: Math.max(...nodes.map((node) => node.column)) + 1 };
}
