import { get, optional, path, put, remove, within } from '../api.js';
import { ask, confirm, fieldLines, input, select, vhostField } from '../dialog.js';
import { slot, update } from '../dom.js';
import { formatFields, parseFields } from '../json.js';
import { hasTag, session } from '../session.js';
import { badge, button, buttonsColumn, card, empty, fieldChips, heading, key, table, vhostColumn } from '../widgets.js';

const queueKinds = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

export function policiesPage(view) {
  const content = slot();
  view.show('Policies', heading('Policies', 'Settings for every queue or exchange whose name matches. Of those that match, the one with the highest priority applies.'), content);
  view.poll(() => Promise.all([get(within('policies', session.vhost)), optional(within('operator-policies', session.vhost), [])]), ([own, operator]) =>
    update(content,
      policiesCard(own, {
        list: 'policies', title: 'Policies', noun: 'policy', kinds: [...queueKinds, 'exchanges', 'all'], editable: true,
        hint: 'A policy changes live queues, with no need to declare them again.',
      }),
      policiesCard(operator, {
        list: 'operator-policies', title: 'Operator policies', noun: 'operator policy', kinds: queueKinds, editable: hasTag('administrator'),
        hint: 'These set limits that neither arguments nor policies can raise.',
      })), 5000);
}

function policiesCard(policies, { list, title, noun, kinds, editable, hint }) {
  const at = (p) => path`${list}/${p.vhost}/${p.name}`;
  const edit = (p) => ask({
    title: p ? `Edit ${p.name}` : `Add ${noun}`,
    verb: 'Save',
    fields: [
      !p && [input('name', 'Name', { required: true }), vhostField()],
      input('pattern', 'Pattern', { value: p?.pattern, placeholder: '^orders\\.', hint: 'A regular expression for names.' }),
      select('kind', 'Apply to', kinds, p?.['apply-to']),
      input('priority', 'Priority', { type: 'number', value: p?.priority ?? 0 }),
      fieldLines('definition', 'Definition', { value: formatFields(p?.definition).join('\n'), placeholder: 'max-length=10000', required: true }),
    ],
    async submit(form) {
      if (!p && await optional(at(form))) throw new Error(`${form.name} exists already.`);
      await put(at(p ?? form), { pattern: form.pattern, 'apply-to': form.kind, priority: Number(form.priority), definition: parseFields(form.definition) });
    },
  });
  const destroy = (p) => confirm(`Delete ${p.name}?`, 'Its settings stop applying at once.', 'Delete', () => remove(at(p)));
  return card(title, table(policies, [
    { title: 'Name', cell: (p) => p.name },
    vhostColumn,
    { title: 'Pattern', cell: (p) => key(p.pattern) },
    { title: 'Applies to', cell: (p) => badge(p['apply-to']) },
    { title: 'Definition', cell: (p) => fieldChips(p.definition) },
    { title: 'Priority', number: true, cell: (p) => p.priority },
    buttonsColumn((p) => editable && [button('Edit', () => edit(p)), button('Delete', () => destroy(p), 'danger')]),
  ], empty('None', hint)), editable && button(`Add ${noun}`, () => edit()));
}
