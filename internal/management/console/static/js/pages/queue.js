import { get, optional, queuePath, remove } from '../api.js';
import { bind, bindingTable, fromColumn } from '../bindings.js';
import { chart } from '../chart.js';
import { confirm, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { bytes, count, duration, rateOf } from '../format.js';
import { deadLetterExchange } from '../graph/model.js';
import { groupsCard } from '../groups.js';
import { connectionLink, exchangeLink, routesURL } from '../links.js';
import { peek } from '../peek.js';
import { publish } from '../publish.js';
import { badge, button, card, chips, empty, facts, fieldChips, flags, heading, key, linkButton, longTable, padded, pair, stats } from '../widgets.js';

export async function queuePage(view) {
  const [vhost, name] = view.names;
  const at = queuePath({ vhost, name });
  const first = await get(at);
  const stream = first.type === 'stream';
  const messages = peek(first);
  const [above, below] = [slot(), slot()];

  const purge = () => confirm(`Purge ${name}?`, 'Its ready messages are dropped for good, and are not dead-lettered.', 'Purge', async () => {
    await remove(`${at}/contents`);
    await messages.reload();
  });
  const destroy = () => confirm(`Delete ${name}?`, 'The queue, its messages and its bindings are gone for good.', 'Delete', async () => {
    await remove(at);
    toast('good', `Deleted ${name}.`);
    location.hash = '#/queues';
  });

  view.show(name,
    heading(name, [h('a', { href: '#/queues' }, 'Queue'), ` in vhost ${vhost}`],
      button('Publish', () => publish(vhost, '', name, '', messages.reload)),
      linkButton('Show routes', routesURL({ vhost, search: name })),
      !stream && button('Purge', purge, 'danger'),
      button('Delete', destroy, 'danger')),
    above, messages.element, below);

  view.poll(() => Promise.all([get(at), get(`${at}/bindings`), stream && optional(`${at}/groups`)]), ([q, bindings, groups]) => {
    update(above, totals(q), charts(q), groups && groupsCard(q, groups));
    update(below, consumers(q), pair(
      card('Bindings', bindingTable(bindings, fromColumn), button('Bind', () => bind({ vhost, destination: name, destination_type: 'queue' }))),
      settings(q)));
  });
}

function totals(q) {
  const uses = (setting) => Object.keys({ ...q.arguments, ...q.effective_policy_definition }).some((name) => name.includes(setting));
  const ifUsed = (label, n, setting) => n != null && (n > 0 || uses(setting)) && [label, count(n)];
  return stats(
    [q.type === 'stream' ? 'Messages' : 'Ready', count(q.messages_ready)],
    ['Unacknowledged', count(q.messages_unacknowledged)],
    ifUsed('Retrying', q.messages_retrying, 'delayed-retry'),
    ifUsed('Waiting for key', q.messages_waiting_for_key, 'message-group'),
    ifUsed('Held keys', q.held_keys, 'message-group-hold'),
    q.messages_waiting_for_room > 0 && ['Waiting for room', count(q.messages_waiting_for_room)],
    ifUsed('Duplicates', q.message_stats?.duplicate, 'deduplication'),
    q.next_offset != null && ['First offset', count(q.first_offset)],
    q.next_offset != null && ['Next offset', count(q.next_offset)],
    ['Oldest', q.messages_ready ? duration(q.oldest_message_age_ms) : '–'],
    ['Size', bytes(q.message_bytes)],
    ['Consumers', count(q.consumers)]);
}

const charts = (q) => pair(
  chart(queuePath(q), 'Per second', { In: rateOf(q, 'publish'), Out: rateOf(q, 'deliver_get'), Acked: rateOf(q, 'ack'), Redelivered: rateOf(q, 'redeliver') }),
  chart(queuePath(q), 'In the queue', { Ready: q.messages_ready, Unacked: q.messages_unacknowledged }));

const consumers = (q) => card('Consumers', longTable(q.consumer_details ?? [], [
  { title: 'Tag', cell: (c) => c.consumer_tag },
  { title: 'Connection', cell: (c) => connectionLink(c.channel_details.connection_name) },
  { title: 'State', cell: (c) => chips(c.active ? badge('active', 'good') : badge('waiting'), !c.ack_required && badge('auto-ack', 'warn'), c.exclusive && badge('exclusive')) },
  { title: 'Arguments', cell: (c) => fieldChips(c.arguments), when: (c) => Object.keys(c.arguments ?? {}).length },
  { title: 'Prefetch', number: true, cell: (c) => c.prefetch_count ? count(c.prefetch_count) : 'unlimited' },
], empty('No consumers', 'Messages stay here until a client consumes them.'), 'consumers'));

function settings(q) {
  const { 'x-queue-type': _, ...given } = q.arguments;
  const some = (fields) => Object.keys(fields ?? {}).length > 0 && fieldChips(fields);
  const dead = deadLetterExchange(q);
  return card('Settings', padded(facts(
    ['Type', chips(badge(q.type), q.durable && badge('durable'), flags(q))],
    ['Arguments', some(given)],
    ['From policies', some(q.effective_policy_definition)],
    ['Operator policy', q.operator_policy],
    ['Dead letters', q.type !== 'stream' && (dead ? ['go to ', exchangeLink(q.vhost, dead.exchange), dead.key != null && [' as ', key(dead.key)]] : 'are dropped')])));
}
