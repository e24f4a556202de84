import { get, path, query, remove } from '../api.js';
import { ask } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { input } from '../fields.js';
import { count, rate, rateOf, since, time } from '../format.js';
import { connectionLink, queueLink } from '../links.js';
import { longTable, pagedList } from '../paged.js';
import { session } from '../session.js';
import { badge, button, buttonsColumn, card, chips, empty, facts, heading, liveBadge, muted, padded, vhostColumn } from '../widgets.js';

// A client may send a property of any type.
const property = (c, name) => typeof c.client_properties?.[name] === 'string' ? c.client_properties[name] : '';
const clientName = (c) => property(c, 'connection_name') || property(c, 'client_id');
const state = (c) => chips(liveBadge(c.state, c.state === 'running' ? 'good' : 'warn'), c.ssl && badge('TLS'));
const library = (c) => `${property(c, 'product')} ${property(c, 'version')}`.trim();

const close = (c, then) => ask({
  title: 'Close this connection?',
  verb: 'Close',
  danger: true,
  fields: [
    h('p', {}, 'Its unacknowledged messages are requeued, and its exclusive queues deleted. The client may connect again.'),
    facts(['Client', clientName(c)], ['Address', c.name], ['User', c.user], ['Vhost', c.vhost]),
    input('reason', 'Reason', { maxlength: 200, hint: 'The client is told this.' }),
  ],
  async submit({ reason }) {
    await remove(path`connections/${c.name}` + query({ reason }));
    then?.();
  },
});

export function connectionsPage(view) {
  view.show('Connections', heading('Connections', 'Search by address, user, or the name, id or library of the client.'), pagedList(view, {
    from: session.vhost ? path`vhosts/${session.vhost}/connections` : 'connections',
    noun: 'connections',
    asking: ({ search }) => ({ search }),
    whenEmpty: empty('No connections', 'Clients of every protocol show here while they are connected.'),
    columns: [
      { title: 'Address', sort: 'name', cell: (c) => connectionLink(c.name, c.name.split(' -> ')[0]) },
      { title: 'Client', cell: (c) => [clientName(c), ' ', muted(library(c))] },
      { title: 'Protocol', sort: 'protocol', cell: (c) => c.protocol },
      vhostColumn,
      { title: 'User', sort: 'user', cell: (c) => c.user },
      { title: 'State', sort: 'state', cell: state },
      { title: 'Channels', number: true, sort: 'channels', cell: (c) => count(c.channels) },
      { title: 'Open for', number: true, cell: (c) => since(c.connected_at) },
      buttonsColumn((c) => button('Close', () => close(c), 'danger')),
    ],
  }));
}

export async function connectionPage(view) {
  const at = path`connections/${view.names[0]}`;
  const first = await get(at);
  const title = clientName(first) || first.name;
  const content = slot();
  view.show(title, heading(title, [h('a', { href: '#/connections' }, 'Connection'), ` of ${first.user} to vhost ${first.vhost}`],
    button('Close', () => close(first, () => { location.hash = '#/connections'; }), 'danger')), content);
  view.poll(() => Promise.all([get(at), get(`${at}/channels`), get(path`consumers/${first.vhost}`)]), ([c, channels, consumers]) =>
    update(content, details(c), channelsCard(view, channels), consumersCard(view, consumers.filter((k) => k.channel_details.connection_name === c.name))));
}

const details = (c) => card('Details', padded(facts(
  ['State', state(c)],
  ['Address', c.name],
  ['Protocol', c.protocol],
  ['Client', library(c)],
  ['Connected', time(c.connected_at)],
  ['Login', c.auth_mechanism],
  ['Heartbeat', c.timeout ? `${c.timeout}s` : 'off'],
  ['Largest frame', c.frame_max ? count(c.frame_max) : 'not set'])));

const channelsCard = (view, channels) => card('Channels', longTable(view, 'channels', channels, [
  { title: 'Number', cell: (ch) => `#${ch.number}` },
  { title: 'Mode', cell: (ch) => ch.confirm ? badge('confirms', 'good') : badge(ch.transactional ? 'transactions' : 'plain') },
  { title: 'Consumers', number: true, cell: (ch) => count(ch.consumer_count) },
  { title: 'Prefetch', number: true, cell: (ch) => ch.prefetch_count ? count(ch.prefetch_count) : 'unlimited' },
  { title: 'Unacked', number: true, cell: (ch) => count(ch.messages_unacknowledged) },
  { title: 'In/s', number: true, when: (ch) => ch.message_stats, cell: (ch) => rate(rateOf(ch, 'publish')) },
  { title: 'Out/s', number: true, when: (ch) => ch.message_stats, cell: (ch) => rate(rateOf(ch, 'deliver_get')) },
], empty('No channels')));

const consumersCard = (view, consumers) => card('Consumers', longTable(view, 'consumers', consumers, [
  { title: 'Tag', cell: (k) => k.consumer_tag },
  { title: 'Queue', cell: (k) => queueLink(k.queue.vhost, k.queue.name) },
  { title: 'Channel', number: true, cell: (k) => k.channel_details.number },
], empty('No consumers')));
