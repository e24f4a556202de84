// A stream's consumer groups.
import { path, post, queuePath, remove } from './api.js';
import { ask, confirm } from './dialog.js';
import { input } from './fields.js';
import { count, plural } from './format.js';
import { longTable } from './paged.js';
import { badge, button, buttonsColumn, card, empty } from './widgets.js';

export function groupsCard(view, q, groups) {
  const at = (g) => queuePath(q) + path`/groups/${g.name}`;
  const rewind = (g) => ask({
    title: `Rewind ${g.name}`,
    verb: 'Rewind',
    fields: input('offset', 'To offset', {
      value: 'first', required: true, pattern: 'first|last|next|\\d+',
      hint: `first, last, next, or a number from ${q.first_offset} to ${q.next_offset}.`,
    }),
    submit: ({ offset }) => post(`${at(g)}/rewind`, { offset: /^\d/.test(offset) ? Number(offset) : offset }),
  });
  const forget = (g) => confirm(`Delete the group ${g.name}?`,
    `Its position in ${q.name}, in vhost ${q.vhost}, is forgotten, and it loses its ${plural(g.consumers, 'consumer')}. The messages stay.`, 'Delete', () => remove(at(g)));
  return card('Consumer groups', longTable(view, 'groups', groups, [
    { title: 'Group', cell: (g) => g.name },
    { title: 'Consumers', number: true, cell: (g) => count(g.consumers) },
    { title: 'Offset', number: true, cell: (g) => count(g.offset) },
    { title: 'Lag', number: true, cell: (g) => g.lag ? badge(`${count(g.lag)} behind`, 'warn') : badge('up to date', 'good') },
    { title: 'Unacked', number: true, cell: (g) => count(g.unacked) },
    buttonsColumn((g) => [button('Rewind', () => rewind(g)), button('Delete', () => forget(g), 'danger')]),
  ], empty('No groups', 'Consumers with the same x-stream-group argument share the messages and one stored position.')));
}
