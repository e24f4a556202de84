import { put, queuePath, refuseExisting, within } from '../api.js';
import { ask } from '../dialog.js';
import { checkbox, chooser, fieldLines, nameInput, select, vhostField } from '../fields.js';
import { count, duration, rate, rateOf } from '../format.js';
import { parseArguments } from '../known.js';
import { queueLink, queueURL } from '../links.js';
import { pagedList } from '../paged.js';
import { session } from '../session.js';
import { badge, button, chips, empty, flags, heading, muted, vhostColumn } from '../widgets.js';

const quiet = (n, format) => n ? format(n) : muted('0');
const counter = (title, field) => ({ title, number: true, sort: field, cell: (q) => quiet(q[field], count) });
const ifAny = (title, field) => ({ ...counter(title, field), when: (q) => q[field] });
const speed = (title, name) =>
  ({ title, number: true, sort: `message_stats.${name}_details.rate`, cell: (q) => quiet(rateOf(q, name), rate) });

const columns = [
  { title: 'Name', sort: 'name', cell: (q) => queueLink(q.vhost, q.name) },
  vhostColumn,
  { title: 'Type', sort: 'type', cell: (q) => chips(badge(q.type), flags(q)) },
  { ...counter('Ready', 'messages_ready'), cell: (q) => q.type === 'stream' ? muted(`${count(q.messages_ready)} kept`) : quiet(q.messages_ready, count) },
  counter('Unacked', 'messages_unacknowledged'),
  ifAny('Retrying', 'messages_retrying'),
  ifAny('Waiting for key', 'messages_waiting_for_key'),
  ifAny('Held keys', 'held_keys'),
  ifAny('Waiting for room', 'messages_waiting_for_room'),
  { title: 'Oldest', number: true, sort: 'oldest_message_age_ms', cell: (q) => q.messages_ready ? duration(q.oldest_message_age_ms) : muted('–') },
  counter('Consumers', 'consumers'),
  speed('In/s', 'publish'),
  speed('Out/s', 'deliver_get'),
];

const troubles = new Map([
  ['', 'All queues'], ['backlog', 'With a backlog'], ['no_consumer', 'Ready, but no consumer'], ['growing', 'Grown in the last minute'],
  ['old', 'Messages over 5 minutes old'], ['held_keys', 'With held keys'],
]);

export function queuesPage(view) {
  view.show('Queues',
    heading('Queues', null, button('Declare queue', declare, 'primary')),
    pagedList(view, {
      from: within('queues', session.vhost), noun: 'queues', columns,
      filter: (go) => chooser('Filter by trouble', troubles, view.parameters.trouble, (trouble) => go({ trouble })),
      asking: ({ search, trouble }) => ({ name: search, trouble }),
      whenEmpty: empty('No queues yet', 'Declare one here, or let a client do it.'),
    }));
}

const declare = () => ask({
  title: 'Declare a queue',
  verb: 'Declare',
  fields: [
    nameInput(),
    vhostField(),
    select('type', 'Type', ['classic', 'quorum', 'stream']),
    fieldLines('arguments', 'Arguments', { placeholder: 'x-message-ttl=60000\nx-dead-letter-exchange=failed' }),
    checkbox('durable', 'Durable: it outlives a restart', true),
    checkbox('auto_delete', 'Auto-delete: it goes with its last consumer'),
  ],
  async submit(q) {
    await refuseExisting(queuePath(q), q.name);
    await put(queuePath(q), { durable: q.durable, auto_delete: q.auto_delete, arguments: { 'x-queue-type': q.type, ...await parseArguments('queue', q.arguments) } });
    location.hash = queueURL(q.vhost, q.name);
  },
});
