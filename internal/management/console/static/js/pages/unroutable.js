import { get, within } from '../api.js';
import { h, update } from '../dom.js';
import { bytes, relative, time } from '../format.js';
import { connectionLink, exchangeLink, explainURL, queueLink } from '../links.js';
import { session } from '../session.js';
import { badge, buttonsColumn, empty, fieldChips, heading, key, linkButton, muted, table, vhostColumn } from '../widgets.js';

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
  { title: 'Size', number: true, cell: (m) => bytes(m.payload_bytes) },
  { title: 'When', number: true, cell: (m) => h('span', { title: time(m.at) }, relative(m.at)) },
  buttonsColumn((m) => linkButton('Why?', explainURL(m.vhost, m.exchange, m.routing_key, m.headers))),
];

export function unroutablePage(view) {
  const list = h('section', { class: 'card' });
  view.show('Unroutable', heading('Unroutable', 'The latest messages that reached no queue, and who sent them. Their bodies are not kept.'), list);
  view.poll(() => get(within('unroutable', session.vhost)), (lost) =>
    update(list, table(lost, columns, empty('None', 'No message has gone unrouted since the broker started.'))));
}
