import { exchangePath, get, optional, queuePath, remove } from '../api.js';
import { bind, bindingTable, fromColumn } from '../bindings.js';
import { charts, rateChart } from '../chart.js';
import { confirm, reporting, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { bytes, count, duration, plural } from '../format.js';
import { deadLetterExchange } from '../graph/model.js';
import { groupsCard } from '../groups.js';
import { heldKeysCard } from '../heldkeys.js';
import { connectionLink, exchangeLink, historyURL, routesURL } from '../links.js';
import { longTable } from '../paged.js';
import { peek } from '../peek.js';
import { publish } from '../publish.js';
import { badge, button, card, chips, empty, facts, fieldChips, flags, heading, key, linkButton, padded, pair, stats, visible } from '../widgets.js';

export async function queuePage(view) {
  const [vhost, name] = view.names;
  const at = queuePath({ vhost, name });
  const first = await get(at);
  const stream = first.type === 'stream';
  const messages = peek(first);
  const [top, middle, below] = [slot(), slot(), slot()];
  const history = charts(view, at, [
    rateChart({ In: ['publish'], Out: ['deliver_get'], Acked: ['ack'], Redelivered: ['redeliver'] }),
    { title: stream ? 'In the stream' : 'In the queue', series: { [stream ? 'Kept' : 'Ready']: ['messages_ready'], Unacked: ['messages_unacknowledged'] } },
  ]);

  view.show(name,
    heading(visible(name), [h('a', { href: '#/queues' }, stream ? 'Stream' : 'Queue'), ` in vhost ${vhost}`],
      history.choice,
      button('Publish', () => publish(vhost, '', name, '', messages.reload)),
      linkButton('Show routes', routesURL({ vhost, search: name })),
      first.history_bytes != null && linkButton('History', historyURL({ vhost, queue: name })),
      !stream && button('Purge', reporting(async () => purge(await get(at), messages.reload)), 'danger'),
      button('Delete', reporting(async () => destroy(await get(at))), 'danger')),
    top, history.element, middle, messages.element, below);

  view.poll(async () => {
    const [q, bindings, groups] = await Promise.all([get(at), get(`${at}/bindings`), stream && optional(`${at}/groups`)]);
    const [keys, missing] = await Promise.all([q.held_keys > 0 && optional(`${at}/held-keys`), missingDeadEnd(q)]);
    messages.follow(q.messages_ready);
    return { q, bindings, groups, keys, missing };
  }, ({ q, bindings, groups, keys, missing }) => {
    update(top, totals(q));
    update(middle, groups && groupsCard(view, q, groups), q.held_keys > 0 && heldKeysCard(view, q, keys));
    update(below, consumers(view, q), pair(
      card('Bindings', bindingTable(view, 'bindings', bindings, fromColumn), button('Bind', () => bind({ vhost, destination: name, destination_type: 'queue' }))),
      settings(q, missing)));
  });
}

// Says what dead letters are sent to that is not there, if anything.
async function missingDeadEnd(q) {
  const dead = deadLetterExchange(q);
  const lacks = async (path, name) => !/^\.\.?$/.test(name) && !await optional(`${path({ vhost: q.vhost, name })}?columns=name`);
  if (!dead) return null;
  if (dead.exchange !== '') return await lacks(exchangePath, dead.exchange) && 'no such exchange';
  return dead.key != null && (dead.key === '' || await lacks(queuePath, dead.key)) && 'no such queue';
}

// All that a purge drops, as [label, count].
const waiting = (q) => [
  [q.type === 'stream' ? 'Kept' : 'Ready', q.messages_ready], ['Retrying', q.messages_retrying],
  ['Dead letters held back', q.messages_dlx],
].filter(([, n], i) => i === 0 || n > 0);

const atStake = (q, consequence) => h('div', { class: 'stack' }, h('p', {}, consequence), facts(
  ['Vhost', q.vhost], ...waiting(q).map(([label, n]) => [label, count(n)]),
  ['Waiting for room', q.messages_waiting_for_room > 0 && count(q.messages_waiting_for_room)],
  ['Unacknowledged', count(q.messages_unacknowledged)], ['Consumers', count(q.consumers)]));

function purge(q, then) {
  const total = waiting(q).reduce((sum, [, n]) => sum + n, 0);
  if (!total && !q.messages_waiting_for_room) return toast('warn', 'There is nothing to purge.');
  const staying = q.messages_waiting_for_room ? 'Unacknowledged messages stay. Of those that wait for room, only the dead letters do.' : 'Only unacknowledged messages stay.';
  confirm(`Purge ${visible(q.name)}?`,
    atStake(q, `This drops ${plural(total, 'message')} for good, and any that come meanwhile. None is dead-lettered. ${staying}`),
    'Purge', async () => {
      await remove(`${queuePath(q)}/contents`);
      await then();
    });
}

const destroy = (q) => confirm(`Delete ${visible(q.name)}?`,
  atStake(q, 'The queue is gone for good, with all its messages and its bindings. Its consumers are cancelled.'), 'Delete', async () => {
    await remove(queuePath(q));
    toast('good', `Deleted ${q.name}.`);
    location.hash = '#/queues';
  });

function totals(q) {
  const uses = (setting) => Object.keys({ ...q.arguments, ...q.effective_policy_definition }).some((name) => name.includes(setting));
  const ifUsed = (label, n, setting) => n != null && (n > 0 || uses(setting)) && [label, count(n)];
  return stats(
    [q.type === 'stream' ? 'Kept' : 'Ready', count(q.messages_ready)],
    ['Unacknowledged', count(q.messages_unacknowledged)],
    ifUsed('Retrying', q.messages_retrying, 'delayed-retry'),
    ifUsed('Waiting for key', q.messages_waiting_for_key, 'message-group'),
    ifUsed('Held keys', q.held_keys, 'message-group-hold'),
    q.messages_dlx > 0 && ['Dead letters held back', count(q.messages_dlx)],
    q.messages_waiting_for_room > 0 && ['Waiting for room', count(q.messages_waiting_for_room)],
    ifUsed('Duplicates', q.message_stats?.duplicate, 'deduplication'),
    q.next_offset != null && ['First offset', count(q.first_offset)],
    q.next_offset != null && ['Next offset', count(q.next_offset)],
    ['Oldest', q.messages_ready ? duration(q.oldest_message_age_ms) : '–'],
    ['Size', bytes(q.message_bytes)],
    ['Consumers', count(q.consumers)]);
}

const consumers = (view, q) => card('Consumers', longTable(view, 'consumers', q.consumer_details ?? [], [
  { title: 'Tag', cell: (c) => c.consumer_tag },
  { title: 'Connection', cell: (c) => connectionLink(c.channel_details.connection_name) },
  { title: 'State', cell: (c) => chips(c.active ? badge('active', 'good') : badge('waiting'), !c.ack_required && badge('auto-ack', 'warn'), c.exclusive && badge('exclusive')) },
  { title: 'Arguments', cell: (c) => fieldChips(c.arguments), when: (c) => Object.keys(c.arguments ?? {}).length },
  { title: 'Prefetch', number: true, cell: (c) => c.prefetch_count ? count(c.prefetch_count) : 'unlimited' },
], empty('No consumers', 'Messages stay here until a client consumes them.')));

function settings(q, missing) {
  const { 'x-queue-type': _, ...given } = q.arguments;
  const some = (fields) => Object.keys(fields ?? {}).length > 0 && fieldChips(fields);
  const dead = deadLetterExchange(q);
  const deadLetters = !dead ? 'are dropped' : [
    'go to ', exchangeLink(q.vhost, dead.exchange), dead.key != null && [' as ', key(dead.key)],
    missing && [' ', badge(`${missing}, so they reach no queue`, 'bad')],
  ];
  return card('Settings', padded(facts(
    ['Type', chips(badge(q.type), q.durable && badge('durable'), flags(q))],
    ['Arguments', some(given)],
    ['From policies', some(q.effective_policy_definition)],
    ['Operator policy', q.operator_policy],
    ['Dead letters', q.type !== 'stream' && deadLetters])));
}
