import { get, path, put, refuseExisting, remove } from '../api.js';
import { ask, reporting } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { input, nameInput } from '../fields.js';
import { count } from '../format.js';
import { editLimits } from '../limits.js';
import { longTable } from '../paged.js';
import { loadVHosts } from '../session.js';
import { badge, button, buttonsColumn, empty, facts, fieldChips, heading, visible } from '../widgets.js';

const add = () => ask({
  title: 'Add a vhost',
  verb: 'Add',
  fields: [nameInput(), input('description', 'Description')],
  async submit({ name, description }) {
    await refuseExisting(path`vhosts/${name}`, name);
    await put(path`vhosts/${name}`, { description });
    await loadVHosts();
  },
});

async function destroy(v) {
  const { object_totals: objects, queue_totals: { messages } } = await get(path`overview?vhost=${v.name}`);
  ask({
    title: `Delete the vhost ${visible(v.name)}?`,
    verb: 'Delete',
    danger: true,
    fields: [
      h('p', {}, 'All that is in it is gone for good, and its connections are closed.'),
      facts(['Queues', count(objects.queues)], ['Messages', count(messages)], ['Connections', count(objects.connections)], ['Consumers', count(objects.consumers)]),
      input('name', 'Type its name to go on', { required: true }),
    ],
    async submit({ name }) {
      if (name !== v.name) throw new Error('That is not its name.');
      await remove(path`vhosts/${name}`);
      await loadVHosts();
    },
  });
}

const limit = (v) => editLimits(`Limits of vhost ${v.name}`, (name) => path`vhost-limits/${v.name}/${name}`, ['max-connections', 'max-queues'], v.limits);

const columns = [
  { title: 'Name', cell: (v) => [visible(v.name), ' ', v.protected_from_deletion && badge('protected')] },
  { title: 'Description', cell: (v) => v.description, when: (v) => v.description },
  { title: 'Limits', cell: (v) => fieldChips(v.limits), when: (v) => v.limits },
  { title: 'Messages', number: true, cell: (v) => count(v.messages) },
  buttonsColumn((v) => [button('Limits', () => limit(v)), button('Delete', reporting(() => destroy(v)), 'danger')]),
];

export function vhostsPage(view) {
  const content = slot();
  view.show('Vhosts', heading('Vhosts', 'Each has its own queues, exchanges, policies and limits.', button('Add vhost', add, 'primary')), h('section', { class: 'card' }, content));
  view.poll(() => Promise.all([get('vhosts?columns=name,description,messages,protected_from_deletion'), get('vhost-limits')]), ([vhosts, limits]) => {
    const limitsOf = new Map(limits.map((l) => [l.vhost, l.value]));
    update(content, longTable(view, 'vhosts', vhosts.map((v) => ({ ...v, limits: limitsOf.get(v.name) })), columns, empty('No vhosts')));
  }, 5000);
}
