// Draws a graph as SVG.
import { svg } from '../dom.js';
import { compact, exchangeName, plural } from '../format.js';
import { exchangeURL, queueURL } from '../links.js';
import { layOut } from './layout.js';

const size = { width: 168, height: 44, row: 58, margin: 24, leastGap: 104, mostGap: 220 };

function shorten(text, most) {
  const letters = [...text];
  return letters.length > most ? `${letters.slice(0, most - 1).join('')}…` : text;
}

const classes = (o, ...names) => [...names, ...['lit', 'stuck', 'missed'].filter((name) => o[name])].filter(Boolean).join(' ');

function detail({ kind, object }) {
  if (!object) return `no such ${kind}`;
  if (kind === 'exchange') return object.type;
  return `${compact(object.messages)} ${object.type === 'stream' ? 'kept' : 'queued'} · ${plural(object.consumers, 'consumer')}`;
}

function drawNode(vhost, node, at) {
  const exchange = node.kind === 'exchange';
  const name = exchange ? exchangeName(node.name) : node.name;
  const [x, y] = [at.x(node.column), at.y(node.row)];
  const text = (dy, content, kind) => svg('text', { x: x + size.width / 2, y: y + dy, 'text-anchor': 'middle', class: kind }, content);
  return svg('a', {
    class: classes(node, 'node', !node.object && 'missing'),
    href: (exchange ? exchangeURL : queueURL)(vhost, node.name),
    'data-key': node.id,
    'aria-label': `${node.kind} ${name}, ${detail(node)}${node.lit ? ', on the path' : ''}`,
  },
  svg('title', {}, `${node.kind} ${name}`),
  svg('rect', { x, y: y - size.height / 2, width: size.width, height: size.height, rx: exchange ? size.height / 2 : 5 }),
  text(-2, shorten(name, 21)), text(13, detail(node), 'detail'));
}

const curve = (x1, y1, x2, y2) => `C${(x1 + x2) / 2},${y1} ${(x1 + x2) / 2},${y2} ${x2},${y2}`;

// The bend comes early, to leave a level stretch for the label.
function forwardWire(edge, at) {
  const [x1, y1] = [at.x(edge.from.column) + size.width, at.y(edge.from.row)];
  const [x2, y2] = [at.x(edge.to.column) - 7, at.y(edge.to.row)];
  const head = `M${x2},${y2 - 4}l7,4l-7,4z`;
  const bend = Math.min(64, at.gap * 0.35);
  if (edge.row === edge.to.row) { // the edge that placed its target
    return { head, wire: `M${x1},${y1}${curve(x1, y1, x1 + bend, y2)}H${x2}`, label: { x: x2 - 4, y: y2 - 6, 'text-anchor': 'end' } };
  }
  if (edge.row == null) {
    const label = edge.from.out.size > 1 ? { x: (x1 + x2) / 2, y: (y1 + y2) / 2 + 4, 'text-anchor': 'middle' } : { x: x1 + 6, y: y1 + (y2 < y1 ? 14 : -6) };
    return { head, wire: `M${x1},${y1}${curve(x1, y1, x2, y2)}`, label };
  }
  const [y, turn] = [at.y(edge.row), x2 - at.gap * 0.8];
  return { head, wire: `M${x1},${y1}${curve(x1, y1, x1 + bend, y)}H${turn}${curve(turn, y, x2, y2)}`, label: { x: x1 + bend + 8, y: y - 6 } };
}

// It runs between the columns and below all the rows, where there are no nodes.
function backWire(edge, at) {
  const [x1, y1] = [at.x(edge.from.column) + size.width, at.y(edge.from.row)];
  const [x2, y2] = [at.x(edge.to.column) - 7, at.y(edge.to.row)];
  const low = at.bottom + 12;
  return {
    wire: `M${x1},${y1}q12,0 12,12V${low - 12}q0,12 -12,12H${x2}q-12,0 -12,-12V${y2 + 12}q0,-12 12,-12`,
    head: `M${x2},${y2 - 4}l7,4l-7,4z`,
    label: { x: x1 - 4, y: low - 6, 'text-anchor': 'end' },
  };
}

function drawEdge(edge, at) {
  const { wire, head, label } = (edge.back ? backWire : forwardWire)(edge, at);
  const keys = [...new Set([...edge.matched, ...edge.labels])].filter(Boolean);
  const more = keys.length > 1 ? ` +${keys.length - 1}` : '';
  const text = { alternate: 'if none match', 'dead-letter': 'dead letters' }[edge.kind]
    ?? shorten(keys[0] ?? '', Math.floor((at.gap - 20) / 6.6) - more.length) + more;
  return svg('g', { class: classes(edge, 'edge', edge.kind) },
    svg('title', {}, keys.slice(0, 30).join('\n') || text),
    svg('path', { class: 'wire', d: wire }), svg('path', { class: 'head', d: head }), svg('text', label, text));
}

// It spreads out or shrinks to the width available, as far as it stays readable.
export function drawGraph(vhost, part, available) {
  const { rows, columns } = layOut(part);
  const fixed = 2 * size.margin + columns * size.width;
  const gap = Math.min(Math.max(Math.floor((available - 16 - fixed) / Math.max(columns - 1, 1)), size.leastGap), size.mostGap);
  const at = {
    gap,
    bottom: size.margin + rows * size.row,
    x: (column) => size.margin + column * (size.width + gap),
    y: (row) => size.margin + size.height / 2 + row * size.row,
  };
  const width = fixed + (columns - 1) * gap;
  const height = at.y(rows - 1) + size.height / 2 + size.margin + (part.edges.some((edge) => edge.back) ? 28 : 0);
  const scale = Math.min(Math.max((available - 16) / width, 0.75), 1);
  const frame = { viewBox: `0 0 ${width} ${height}`, width: width * scale, height: height * scale };
  return svg('svg', { class: part.explained ? 'graph explained' : 'graph', ...frame, role: 'group', 'aria-label': 'Exchanges, bindings and queues' },
    part.edges.toSorted((a, b) => !!a.lit - !!b.lit).map((edge) => drawEdge(edge, at)),
    part.nodes.toSorted((a, b) => a.column - b.column || a.row - b.row).map((node) => drawNode(vhost, node, at)));
}
