// A vhost as a graph: exchanges and queues, joined by every way that a message
// can pass from one to another.
import { formatFields } from '../json.js';

const mostNodes = 80;
const nodesAtAGlance = 16;

export function deadLetterExchange(q) {
  const setting = (name) => q.arguments?.[`x-${name}`] ?? q.effective_policy_definition?.[name];
  const exchange = setting('dead-letter-exchange');
  return exchange == null ? null : { exchange, key: setting('dead-letter-routing-key') };
}

export const alternateExchange = (x) => x.name === '' ? null : x.arguments['alternate-exchange'] ?? x.effective_policy_definition?.['alternate-exchange'];

export const bindingLabel = (b) => [b.routing_key, ...formatFields(b.arguments)].filter(Boolean).join(' ');

class Graph {
  nodes = new Map();
  explained = false;

  // Returns a node. One that is only referred to has no object.
  node(kind, given) {
    const name = kind === 'exchange' && given === 'amq.default' ? '' : given;
    const id = `${kind}:${name}`;
    if (!this.nodes.has(id)) this.nodes.set(id, { id, kind, name, out: new Map(), into: [] });
    return this.nodes.get(id);
  }

  // Returns the one edge of a kind between two nodes.
  edge(kind, from, to) {
    const id = `${kind}:${to.id}`;
    if (!from.out.has(id)) {
      from.out.set(id, { kind, from, to, labels: [], matched: [] });
      to.into.push(from.out.get(id));
    }
    return from.out.get(id);
  }

  binding(b) {
    return this.edge('binding', this.node('exchange', b.source), this.node(b.destination_type, b.destination));
  }
}

export function buildGraph({ exchanges, queues, bindings }) {
  const graph = new Graph();
  for (const x of exchanges) graph.node('exchange', x.name).object = x;
  for (const q of queues) graph.node('queue', q.name).object = q;
  // The default exchange leads to every queue, which is drawn only where it is used.
  for (const b of bindings) if (b.source !== '') graph.binding(b).labels.push(bindingLabel(b));
  for (const x of exchanges) {
    const alternate = alternateExchange(x);
    if (alternate != null) graph.edge('alternate', graph.node('exchange', x.name), graph.node('exchange', alternate));
  }
  for (const q of queues) {
    const dead = deadLetterExchange(q);
    if (!dead) continue;
    const direct = dead.exchange === '' && dead.key != null;
    graph.edge('dead-letter', graph.node('queue', q.name), direct ? graph.node('queue', dead.key) : graph.node('exchange', dead.exchange));
  }
  return graph;
}

// Marks the path of an explained message as lit, an exchange where it ends as
// stuck, and the bindings that failed it there as missed. One that keeps it for now has not failed it.
export function lightUp(graph, { steps, queues, delayed_by: delayedBy = [] }) {
  graph.explained = true;
  for (const step of steps) {
    const node = graph.node('exchange', step.exchange);
    node.lit = true;
    const matched = step.matched?.length || node.name !== '' ? step.matched ?? []
      : queues.map((name) => ({ source: '', destination: name, destination_type: 'queue', routing_key: name }));
    for (const b of matched) {
      const edge = graph.binding(b);
      edge.lit = edge.to.lit = true;
      edge.matched.push(bindingLabel(b));
    }
    if (step.alternate != null) {
      const edge = graph.edge('alternate', node, graph.node('exchange', step.alternate));
      edge.lit = edge.to.lit = true;
      edge.to.stuck ||= step.alternate_missing;
    }
    if (!matched.length && !delayedBy.includes(step.exchange)) {
      node.stuck = step.alternate == null;
      for (const edge of node.out.values()) edge.missed = edge.kind === 'binding';
    }
  }
}

const after = (node) => [...node.out.values()].map((edge) => edge.to);
const before = (node) => node.into.map((edge) => edge.from);

// A set's iterator also visits what is added meanwhile.
function reach(starts, next) {
  const found = new Set(starts);
  for (const node of found) for (const other of next(node)) found.add(other);
  return [...found];
}

// Picks as much as can be read: first the lit path, then the branches beside it,
// then whatever leads to or from a name that holds search, or with no search all.
export function choose(graph, search) {
  const all = [...graph.nodes.values()];
  const used = all.filter((n) => n.out.size || n.into.length || n.kind === 'queue' || !(n.name === '' || n.name.startsWith('amq.')));
  const lit = all.filter((n) => n.lit);
  const named = all.filter((n) => n.name.toLowerCase().includes(search.toLowerCase()));
  const rest = search ? [...reach(named, before), ...reach(named, after)] : [...reach(used.filter((n) => n.kind === 'exchange'), after), ...used];
  const wanted = new Set([...lit, ...reach(lit, after), ...rest]);
  const chosen = new Set([...wanted].slice(0, mostNodes));

  // In a small graph nothing moves when the path does. A large one has it on top.
  const litFirst = (a, b) => chosen.size > nodesAtAGlance ? !a.lit - !b.lit : 0;
  const queuesFirst = (a, b) => b.to.kind.localeCompare(a.to.kind);
  const nodes = all.filter((n) => chosen.has(n)).sort(litFirst);
  const edges = nodes.flatMap((n) => [...n.out.values()].filter((edge) => chosen.has(edge.to)).sort(queuesFirst).sort(litFirst));
  return { nodes, edges, leftOut: wanted.size - nodes.length, explained: graph.explained };
}
