// Shovels and federation: the links that move messages between brokers.
import { get, optional, path, put, refuseExisting, remove, within } from '../api.js';
import { ask, confirm } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { fieldLines, input, nameInput, vhostField } from '../fields.js';
import { count } from '../format.js';
import { parseFields } from '../json.js';
import { exchangeLink, queueLink } from '../links.js';
import { longTable } from '../paged.js';
import { hasTag, session } from '../session.js';
import { button, buttonsColumn, card, empty, fieldChips, heading, key, liveBadge, muted, vhostColumn } from '../widgets.js';

const mayEdit = () => hasTag('administrator', 'policymaker');
const parameterPath = (component, p) => path`parameters/${component}/${p.vhost}/${p.name}`;

// A URI's query can hold a password too.
const withoutLogin = (uri) => String(uri).replace(/\/\/.*@/s, '//').replace(/\?.*/s, '');

const tones = { running: 'good', starting: '', flow: 'warn', blocked: 'warn' };
const state = (name, reason) => [liveBadge(name, tones[name] ?? 'bad'), reason && h('div', { class: 'muted' }, reason)];
const moved = [
  { title: 'Moved', number: true, cell: (l) => count(l.forwarded) },
  { title: 'Under way', number: true, cell: (l) => count(l.pending) },
];

// A URI with no host is this broker's.
const broker = (uri) => h('div', { class: 'muted' }, String(uri ?? '').replace(/^amqp:\/\/(?:\/([^?]*).*)?$/s,
  (_, vhost) => vhost ? `this broker, vhost ${vhost.replaceAll('%2F', '/')}` : 'this broker'));

function end(s, side) {
  const [queue, exchange] = [s[`${side}_queue`], s[`${side}_exchange`]];
  return [queue != null ? ['queue ', key(queue)] : exchange != null && ['exchange ', key(exchange)], broker(s[`${side}_uri`])];
}

function add(title, component, fields, value) {
  ask({
    title,
    verb: 'Add',
    fields: [nameInput(), vhostField(), fields],
    async submit(form) {
      await refuseExisting(parameterPath(component, form), form.name);
      await put(parameterPath(component, form), { value: { ...value(form), ...parseFields(form.more) } });
    },
  });
}

const uriHint = 'amqp://user:password@host/vhost, or amqp:// for this broker';
// With no vhost in it, the URI of this broker would name the default one.
const here = (uri, vhost) => uri === 'amqp://' ? path`amqp:///${vhost}` : uri;

const addShovel = () => add('Add a shovel', 'shovel', [
  input('from', 'From broker', { required: true, value: 'amqp://', hint: `${uriHint} and vhost` }),
  nameInput('source', 'From queue', 'Its messages start to leave it at once.'),
  input('to', 'To broker', { required: true, value: 'amqp://' }),
  nameInput('destination', 'To queue', 'A queue that does not exist is declared.'),
  fieldLines('more', 'Other settings', { rows: 2, placeholder: 'src-delete-after=queue-length' }),
], (form) => {
  const [from, to] = [here(form.from, form.vhost), here(form.to, form.vhost)];
  if (from === to && form.source === form.destination) throw new Error('Both ends are the same queue, so its messages would go round for ever.');
  return { 'src-uri': from, 'src-queue': form.source, 'dest-uri': to, 'dest-queue': form.destination };
});

const addUpstream = () => add('Add an upstream', 'federation-upstream', [
  input('uri', 'Broker', { required: true, hint: uriHint }),
  fieldLines('more', 'Other settings', { rows: 2, placeholder: 'max-hops=1' }),
], (form) => ({ uri: form.uri }));

const restart = (at) => button('Restart', () => ask({
  title: 'Restart this link?', verb: 'Restart', fields: h('p', {}, 'Messages that are under way may arrive twice.'), submit: () => remove(`${at}/restart`),
}));

const destroy = (component, p, consequence) => button('Delete', () =>
  confirm(`Delete ${p.name} in vhost ${p.vhost}?`, consequence, 'Delete', () => remove(parameterPath(component, p))), 'danger');

const unseen = empty('You may not see these', 'That needs the tag monitoring.');

const shovelsCard = (view, shovels) => card('Shovels', longTable(view, 'shovels', shovels ?? [], [
  { title: 'Name', cell: (s) => s.name },
  vhostColumn,
  { title: 'State', cell: (s) => state(s.state, s.reason) },
  { title: 'From', cell: (s) => end(s, 'src') },
  { title: 'To', cell: (s) => end(s, 'dest') },
  ...moved,
  buttonsColumn((s) => mayEdit() && [restart(path`shovels/vhost/${s.vhost}/${s.name}`), destroy('shovel', s, 'What it has not moved yet stays at its source.')]),
], shovels ? empty('No shovels', 'A shovel moves the messages of a queue to another, here or on another broker.') : unseen),
mayEdit() && button('Add shovel', addShovel));

const linksCard = (view, links) => card('Federation links', longTable(view, 'links', links ?? [], [
  { title: 'Federated', cell: (l) => [muted(`${l.type} `), (l.type === 'queue' ? queueLink : exchangeLink)(l.vhost, l[l.type])] },
  { title: 'Upstream', cell: (l) => [l.upstream, broker(l.uri)] },
  vhostColumn,
  { title: 'State', cell: (l) => state(l.blocked ? 'blocked' : l.status, l.error ?? l.blocked) },
  ...moved,
  buttonsColumn((l) => mayEdit() && restart(path`federation-links/vhost/${l.vhost}/${l.id}/${l.node}`)),
], links ? empty('No links', 'A policy with federation-upstream links its exchanges or queues to an upstream.') : unseen));

const movesCard = (view, moves) => card('Live move from RabbitMQ', longTable(view, 'moves', moves, [
  { title: 'Queue', cell: (m) => queueLink(m.vhost, m.queue) },
  vhostColumn,
  { title: 'From', cell: (m) => broker(m.uri) },
  { title: 'State', cell: (m) => state(m.state, m.reason) },
  ...moved,
  { title: 'Returned', number: true, cell: (m) => count(m.returned) },
]));

const upstreamsCard = (view, upstreams) => card('Upstreams', longTable(view, 'upstreams', upstreams, [
  { title: 'Name', cell: (u) => u.name },
  vhostColumn,
  { title: 'Broker', cell: (u) => [u.value.uri].flat().map(withoutLogin).join(', ') },
  { title: 'Settings', cell: ({ value: { uri, ...rest } }) => fieldChips(rest) },
  buttonsColumn((u) => destroy('federation-upstream', u, 'Its links stop at once.')),
], empty('No upstreams')), button('Add upstream', addUpstream));

export function shovelsPage(view) {
  const content = slot();
  const list = (what) => optional(within(what, session.vhost));
  view.show('Shovels', heading('Shovels and federation', 'Links that move messages between queues and brokers.'), content);
  view.poll(() => Promise.all([list('shovels'), list('federation-links'), list('move-links'), mayEdit() && get(within('parameters/federation-upstream', session.vhost))]),
    ([shovels, links, moves, upstreams]) => update(content,
      moves?.length > 0 && movesCard(view, moves), shovelsCard(view, shovels), linksCard(view, links), upstreams && upstreamsCard(view, upstreams)));
}
