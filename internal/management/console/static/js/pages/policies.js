import { get, optional, path, post, put, refuseExisting, remove, within } from '../api.js';
import { ask, confirm, reporting } from '../dialog.js';
import { slot, update } from '../dom.js';
import { fieldLines, input, nameInput, select, vhostField } from '../fields.js';
import { formatFields, parseFields } from '../json.js';
import { longTable } from '../paged.js';
import { preview } from '../preview.js';
import { hasTag, session } from '../session.js';
import { badge, button, buttonsColumn, card, empty, fieldChips, heading, key, vhostColumn, visible } from '../widgets.js';

const queueKinds = ['queues', 'classic_queues', 'quorum_queues', 'streams'];

export function policiesPage(view) {
  const content = slot();
  view.show('Policies', heading('Policies', 'Settings for every queue or exchange whose name matches. Of those that match, the one with the highest priority applies.'), content);
  view.poll(() => Promise.all([get(within('policies', session.vhost)), optional(within('operator-policies', session.vhost), [])]), ([own, operator]) =>
    update(content,
      policiesCard(view, own, {
        list: 'policies', title: 'Policies', noun: 'policy', kinds: [...queueKinds, 'exchanges', 'all'], editable: true,
        hint: 'A policy changes live queues, with no need to declare them again.',
      }),
      policiesCard(view, operator, {
        list: 'operator-policies', title: 'Operator policies', noun: 'operator policy', kinds: queueKinds, editable: hasTag('administrator'),
        hint: 'These set limits that neither arguments nor policies can raise.',
      })), 5000);
}

const policyOf = (form) =>
  ({ pattern: form.pattern, 'apply-to': form.kind, priority: Number(form.priority), definition: parseFields(form.definition) });

function policiesCard(view, policies, { list, title, noun, kinds, editable, hint }) {
  const at = (p) => path`${list}/${p.vhost}/${p.name}`;
  const edit = (p) => ask({
    title: p ? `Edit ${p.name} in vhost ${p.vhost}` : `Add ${noun}`,
    verb: 'Save',
    fields: [
      !p && [nameInput(), vhostField()],
      input('pattern', 'Pattern', { value: p?.pattern, placeholder: '^orders\\.', hint: 'A regular expression. It matches anywhere in a name unless it has ^ or $.' }),
      select('kind', 'Apply to', kinds, p?.['apply-to']),
      input('priority', 'Priority', { type: 'number', value: p?.priority ?? 0 }),
      fieldLines('definition', 'Definition', { value: formatFields(p?.definition).join('\n'), placeholder: 'max-length=10000', required: true }),
    ],
    async review(form) {
      if (!form.pattern.trim()) throw new Error('Give a pattern. To match every name, write .*');
      if (!p) await refuseExisting(at(form), form.name);
      return preview(await post(`${at(p ?? form)}/preview`, policyOf(form)));
    },
    submit: (form) => put(at(p ?? form), policyOf(form)),
  });
  // Another policy may take its place, so this too can drop messages.
  const destroy = reporting(async (p) => confirm(`Delete ${p.name} in vhost ${p.vhost}?`,
    preview(await post(`${at(p)}/preview`, { delete: true }), true), 'Delete', () => remove(at(p))));
  return card(title, longTable(view, list, policies, [
    { title: 'Name', cell: (p) => visible(p.name) },
    vhostColumn,
    { title: 'Pattern', cell: (p) => key(p.pattern) },
    { title: 'Applies to', cell: (p) => badge(p['apply-to']) },
    { title: 'Definition', cell: (p) => fieldChips(p.definition) },
    { title: 'Priority', number: true, cell: (p) => p.priority },
    buttonsColumn((p) => editable && [button('Edit', () => edit(p)), button('Delete', () => destroy(p), 'danger')]),
  ], empty('None', hint)), editable && button(`Add ${noun}`, () => edit()));
}
