// Tables of bindings, and the forms that add and remove one.
import { get, path, post, remove } from './api.js';
import { ask, confirm, toast } from './dialog.js';
import { fieldLines, input, select } from './fields.js';
import { parseFields } from './json.js';
import { destinationLink, exchangeLink } from './links.js';
import { longTable } from './paged.js';
import { badge, button, buttonsColumn, fieldChips, key } from './widgets.js';

const between = (b) => path`bindings/${b.vhost}/e/${b.source}/${b.destination_type[0]}/${b.destination}`;

// Asks for whichever end of the binding is not given.
export function bind(given) {
  ask({
    title: given.source ? `Bind to ${given.source}` : `Bind ${given.destination}`,
    verb: 'Bind',
    fields: [
      given.source
        ? [input('destination', 'Destination', { required: true }), select('destination_type', 'Which is', ['queue', 'exchange'])]
        : input('source', 'From exchange', { required: true }),
      input('key', 'Routing key'),
      fieldLines('arguments', 'Arguments', { placeholder: 'x-match=any' }),
    ],
    async submit(form) {
      const at = between({ ...given, ...form });
      const present = async () => (await get(`${at}?page=1&page_size=1`)).total_count;
      const before = await present().catch(() => 0); // the post says better what is missing
      await post(at, { routing_key: form.key, arguments: parseFields(form.arguments) });
      if (await present() === before) toast('warn', 'That binding was there already.');
      else toast('good', 'Bound.');
    },
  });
}

const unbind = (b) => confirm('Remove this binding?',
  [b.destination, ' will no longer get messages from ', b.source, ' by the key ', key(b.routing_key), `, in vhost ${b.vhost}.`],
  'Unbind', () => remove(between(b) + path`/${b.properties_key}`));

export const fromColumn = { title: 'From', cell: (b) => exchangeLink(b.vhost, b.source) };
export const toColumn = { title: 'To', cell: (b) => [destinationLink(b), ' ', b.destination_type === 'exchange' && badge('exchange')] };

export const bindingTable = (view, noun, bindings, end, whenEmpty) => longTable(view, noun, bindings, [
  end,
  { title: 'Routing key', cell: (b) => key(b.routing_key) },
  { title: 'Arguments', cell: (b) => fieldChips(b.arguments), when: (b) => Object.keys(b.arguments ?? {}).length },
  buttonsColumn((b) => b.source !== '' && button('Unbind', () => unbind(b), 'danger')),
], whenEmpty);
