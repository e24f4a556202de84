import { get, within } from '../api.js';
import { charts, rateChart } from '../chart.js';
import { h, slot, update } from '../dom.js';
import { count, duration, relative } from '../format.js';
import { exchangeLink, explainURL, queueLink } from '../links.js';
import { hasTag, session } from '../session.js';
import { badge, buttonsColumn, card, empty, heading, key, linkButton, muted, pair, stats, table, vhostColumn } from '../widgets.js';
import { nodesCard } from './cluster.js';
import { loadUnroutable, noneListed } from './unroutable.js';

const shown = 5;

export function overviewPage(view) {
  const [about, totals, lists, nodes] = [h('span'), slot(), slot(), slot()];
  const history = charts(view, 'overview', [
    rateChart({ In: ['publish'], Out: ['deliver_get'], Acked: ['ack'], Unroutable: ['drop_unroutable', 'return_unroutable'] }),
    { title: 'In queues', within: 'queue_totals', series: { Ready: ['messages_ready', '-messages_in_streams'], Unacked: ['messages_unacknowledged'] } },
  ], {
    parameters: { vhost: session.vhost },
    more: ['product_name', 'product_version', 'cluster_name', 'object_totals'],
    draw(o) {
      update(about, `${session.vhost ? `Vhost ${session.vhost}` : 'All vhosts'} · ${o.product_name} ${o.product_version} · ${o.cluster_name}`);
      update(totals, summary(o));
    },
  });
  view.show('Overview', heading('Overview', about, history.choice), totals, history.element, lists, nodes);
  view.poll(() => Promise.all([
    get(`${within('queues', session.vhost)}?trouble=backlog&page=1&page_size=${shown}&sort=messages&sort_reverse=true`), loadUnroutable(),
  ]), ([queues, lost]) => update(lists, pair(deepest(queues), unroutable(lost))), 4000);
  if (hasTag('administrator', 'monitoring')) view.poll(() => get('nodes'), (members) => update(nodes, nodesCard(view, members)), 4000);
}

const summary = ({ queue_totals: messages, object_totals: objects }) => stats(
  ['Ready', count(messages.messages_ready - messages.messages_in_streams), '#/queues?trouble=backlog&sort=messages_ready&reverse=true'],
  ['Unacknowledged', count(messages.messages_unacknowledged), '#/queues?sort=messages_unacknowledged&reverse=true'],
  messages.messages_in_streams > 0 && ['Kept in streams', count(messages.messages_in_streams)],
  ['Queues', count(objects.queues), '#/queues'],
  ['Exchanges', count(objects.exchanges), '#/exchanges'],
  ['Connections', count(objects.connections), '#/connections'],
  ['Consumers', count(objects.consumers)]);

const deepest = (page) => card('Deepest queues', table(page.items, [
  { title: 'Queue', cell: (q) => queueLink(q.vhost, q.name) },
  vhostColumn,
  { title: 'Messages', number: true, cell: (q) => count(q.messages) },
  { title: 'Oldest', number: true, cell: (q) => duration(q.oldest_message_age_ms) },
  { title: 'Consumers', number: true, cell: (q) => q.consumers ? count(q.consumers) : badge('none', 'warn') },
], page.total_count ? empty('No queue has a backlog') : empty('No queues yet', h('a', { href: '#/queues' }, 'Declare one'))));

const unroutable = ({ groups, unlisted }) => card('Latest unroutable', table(groups.slice(0, shown), [
  { title: 'Exchange', cell: (m) => exchangeLink(m.vhost, m.exchange) },
  { title: 'Routing key', cell: (m) => key(m.routing_key) },
  { title: 'Count', number: true, cell: (m) => count(m.count) },
  { title: 'Last', number: true, cell: (m) => muted(relative(m.at)) },
  buttonsColumn((m) => linkButton('Why?', explainURL(m.vhost, m.exchange, m.routing_key, m.headers))),
], noneListed(unlisted)), groups.length > shown && h('a', { href: '#/unroutable' }, 'See all'));
