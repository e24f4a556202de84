import { exchangePath, get, put, refuseExisting, within } from '../api.js';
import { ask } from '../dialog.js';
import { checkbox, fieldLines, nameInput, select, vhostField } from '../fields.js';
import { count, rate, rateOf } from '../format.js';
import { parseArguments } from '../known.js';
import { exchangeLink, exchangeURL } from '../links.js';
import { pagedList } from '../paged.js';
import { session } from '../session.js';
import { badge, button, chips, empty, fieldChips, flags, heading, muted, vhostColumn } from '../widgets.js';

const speed = (title, name) => ({
  title, number: true, sort: `message_stats.${name}_details.rate`,
  when: (x) => x.message_stats, cell: (x) => rateOf(x, name) ? rate(rateOf(x, name)) : muted('0'),
});

const columns = [
  { title: 'Name', sort: 'name', cell: (x) => exchangeLink(x.vhost, x.name) },
  vhostColumn,
  { title: 'Type', sort: 'type', cell: (x) => chips(badge(x.type), flags(x)) },
  { title: 'Arguments', cell: (x) => fieldChips(x.arguments), when: (x) => Object.keys(x.arguments ?? {}).length },
  { title: 'Delayed', number: true, sort: 'messages_delayed', cell: (x) => count(x.messages_delayed), when: (x) => x.messages_delayed != null },
  { title: 'Undecided', number: true, sort: 'messages_undecided', cell: (x) => count(x.messages_undecided), when: (x) => x.messages_undecided != null },
  speed('In/s', 'publish_in'),
  speed('Out/s', 'publish_out'),
];

export async function exchangesPage(view) {
  const types = (await get('overview?columns=exchange_types')).exchange_types.map((type) => type.name);
  view.show('Exchanges',
    heading('Exchanges', 'The rates count what clients publish, and not what one exchange passes to another.', button('Declare exchange', () => declare(types), 'primary')),
    pagedList(view, {
      from: within('exchanges', session.vhost), noun: 'exchanges', columns,
      whenEmpty: empty('No exchanges', 'You have no permission in any vhost that is shown.'),
    }));
}

const declare = (types) => ask({
  title: 'Declare an exchange',
  verb: 'Declare',
  fields: [
    nameInput(),
    vhostField(),
    select('type', 'Type', types, 'direct'),
    fieldLines('arguments', 'Arguments', { placeholder: 'alternate-exchange=unmatched' }),
    checkbox('durable', 'Durable: it outlives a restart', true),
    checkbox('auto_delete', 'Auto-delete: it goes with its last binding'),
    checkbox('internal', 'Internal: only other exchanges send to it'),
  ],
  async submit({ vhost, name, ...x }) {
    await refuseExisting(exchangePath({ vhost, name }), name);
    await put(exchangePath({ vhost, name }), { ...x, arguments: await parseArguments('exchange', x.arguments) });
    location.hash = exchangeURL(vhost, name);
  },
});
