import { get, optional, within } from '../api.js';
import { chart } from '../chart.js';
import { h, slot, update } from '../dom.js';
import { bytes, count, duration, rateOf, relative } from '../format.js';
import { exchangeLink, explainURL, queueLink } from '../links.js';
import { hasTag, session } from '../session.js';
import { badge, buttonsColumn, card, empty, heading, key, linkButton, muted, notice, pair, stats, table, vhostColumn } from '../widgets.js';

const shown = 5;

export function overviewPage(view) {
  const [about, totals, lists, nodes] = [h('span'), slot(), slot(), slot()];
  view.show('Overview', heading('Overview', about), totals, lists, nodes);
  view.poll(() => get('overview'), (o) => {
    update(about, `${o.product_name} ${o.product_version} · ${o.cluster_name}`);
    update(totals, summary(o));
  });
  view.poll(() => Promise.all([
    get(`${within('queues', session.vhost)}?page=1&page_size=${shown}&sort=messages&sort_reverse=true`),
    optional(within('unroutable', session.vhost), []),
  ]), ([queues, lost]) => update(lists, pair(deepest(queues), unroutable(lost))), 4000);
  if (hasTag('administrator', 'monitoring')) view.poll(() => get('nodes'), (members) => update(nodes, nodesCard(members)), 4000);
}

function summary(o) {
  const { messages_ready: ready = 0, messages_unacknowledged: unacked = 0 } = o.queue_totals;
  return [
    h('div', { class: 'slot' }, o.alarms?.map((a) => notice('bad', h('strong', {}, `Publishers are blocked by the ${a.source} alarm. `), a.reason))),
    stats(
      ['Ready', count(ready), '#/queues?sort=messages_ready&reverse=true'],
      ['Unacknowledged', count(unacked), '#/queues?sort=messages_unacknowledged&reverse=true'],
      ['Queues', count(o.object_totals.queues), '#/queues'],
      ['Exchanges', count(o.object_totals.exchanges), '#/exchanges'],
      ['Connections', count(o.object_totals.connections), '#/connections'],
      ['Consumers', count(o.object_totals.consumers)]),
    pair(
      chart('overview', 'Per second', {
        In: rateOf(o, 'publish'),
        Out: rateOf(o, 'deliver_get'),
        Acked: rateOf(o, 'ack'),
        Unroutable: rateOf(o, 'drop_unroutable') + rateOf(o, 'return_unroutable'),
      }),
      chart('overview', 'In queues', { Ready: ready, Unacked: unacked })),
  ];
}

const deepest = (page) => card('Deepest queues', table(page.items.filter((q) => q.messages), [
  { title: 'Queue', cell: (q) => queueLink(q.vhost, q.name) },
  vhostColumn,
  { title: 'Messages', number: true, cell: (q) => count(q.messages) },
  { title: 'Oldest', number: true, cell: (q) => duration(q.oldest_message_age_ms) },
  { title: 'Consumers', number: true, cell: (q) => q.consumers ? count(q.consumers) : badge('none', 'warn') },
], page.total_count ? empty('Every queue is empty') : empty('No queues yet', h('a', { href: '#/queues' }, 'Declare one'))));

const unroutable = (lost) => card('Latest unroutable', table(lost.slice(0, shown), [
  { title: 'Exchange', cell: (m) => exchangeLink(m.vhost, m.exchange) },
  { title: 'Routing key', cell: (m) => key(m.routing_key) },
  { title: 'When', number: true, cell: (m) => muted(relative(m.at)) },
  buttonsColumn((m) => linkButton('Why?', explainURL(m.vhost, m.exchange, m.routing_key, m.headers))),
], empty('None', 'A message that reaches no queue shows here.')), lost.length > shown && h('a', { href: '#/unroutable' }, 'See all'));

function state(n) {
  if (!n.running) return badge('down', 'bad');
  return n.mem_alarm || n.disk_free_alarm ? badge('alarm', 'bad') : badge('running', 'good');
}

const clustered = (n) => n.cluster;

const nodesCard = (members) => card(members.some(clustered) ? 'Cluster' : 'Node', table(members, [
  { title: 'Name', cell: (n) => n.name },
  { title: 'State', cell: state },
  { title: 'Role', when: clustered, cell: (n) => n.cluster && badge(n.cluster.role, n.cluster.role === 'leader' ? 'good' : '') },
  { title: 'Address', when: clustered, cell: (n) => n.cluster?.address },
  { title: 'Commits behind', when: clustered, number: true, cell: (n) => count(n.cluster?.lag) },
  { title: 'Memory', number: true, cell: (n) => [bytes(n.mem_used), n.mem_limit > 0 && muted(` of ${bytes(n.mem_limit)}`)] },
  { title: 'Free disk', number: true, when: (n) => n.disk_free, cell: (n) => bytes(n.disk_free) },
  { title: 'Up', number: true, cell: (n) => duration(n.uptime) },
]));
