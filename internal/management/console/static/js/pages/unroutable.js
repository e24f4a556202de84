import { get, optional, query, within } from '../api.js';
import { h, update } from '../dom.js';
import { bytes, count, plural, relative, time } from '../format.js';
import { connectionLink, exchangeLink, explainURL, queueLink } from '../links.js';
import { longTable } from '../paged.js';
import { session } from '../session.js';
import { badge, buttonsColumn, empty, fieldChips, heading, key, linkButton, muted, vhostColumn } from '../widgets.js';

const causes = { refused: 'queue full', cycle: 'would loop' };

function sender(m) {
  if (m.origin === 'dead_letter') return ['Dead letter of ', queueLink(m.vhost, m.queue)];
  if (m.origin === 'delay') return 'A delay that ended';
  if (m.origin === 'commit') return 'A half message that was committed';
  return [m.user, ' ', m.connection?.includes(' -> ') ? connectionLink(m.connection, m.connection.split(' -> ')[0]) : muted(m.connection)];
}

const columns = [
  { title: 'Exchange', cell: (m) => exchangeLink(m.vhost, m.exchange) },
  { title: 'Routing key', cell: (m) => key(m.routing_key) },
  vhostColumn,
  { title: 'Headers', cell: (m) => fieldChips(m.headers), when: (m) => Object.keys(m.headers ?? {}).length },
  { title: 'Sender', cell: sender },
  { title: 'Fate', cell: (m) => m.mandatory ? badge('returned', 'warn') : [badge('dropped', 'bad'), causes[m.reason] && muted(` ${causes[m.reason]}`)] },
  { title: 'Count', number: true, cell: (m) => h('span', { title: `since ${time(m.first_at)}` }, count(m.count)) },
  { title: 'Size', number: true, cell: (m) => bytes(m.payload_bytes) },
  { title: 'Last', number: true, cell: (m) => h('span', { title: time(m.at) }, relative(m.at)) },
  buttonsColumn((m) => linkButton('Why?', explainURL(m.vhost, m.exchange, m.routing_key, m.headers))),
];

// Also finds how many unroutable messages the groups do not account for. The count is read
// first, so that one which comes in between is not among those.
export async function loadUnroutable() {
  const columns = 'message_stats.drop_unroutable,message_stats.return_unroutable';
  const { message_stats: all } = await get(`overview${query({ vhost: session.vhost, columns })}`);
  const groups = await optional(within('unroutable', session.vhost), []);
  return { groups, unlisted: groups.reduce((left, m) => left - m.count, all.drop_unroutable + all.return_unroutable) };
}

const whyUnlisted = 'Only the latest groups are listed, and only for exchanges that you may read.';

export const noneListed = (unlisted) => unlisted > 0
  ? empty(`${plural(unlisted, 'message')} reached no queue, but cannot be shown`, whyUnlisted)
  : empty('None', 'No message has gone unrouted in the vhosts shown since the broker started.');

export function unroutablePage(view) {
  const list = h('section', { class: 'card' });
  view.show('Unroutable', heading('Unroutable', 'Messages that reached no queue, grouped by exchange, key and sender. Their bodies are not kept.'), list);
  view.poll(loadUnroutable, ({ groups, unlisted }) => update(list, longTable(view, 'groups', groups, columns, noneListed(unlisted)),
    groups.length > 0 && unlisted > 0 && h('footer', {}, `${count(unlisted)} more reached no queue. ${whyUnlisted}`)));
}
