import { getFile, postFile, within } from '../api.js';
import { ask, reporting, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { input, select } from '../fields.js';
import { count, plural } from '../format.js';
import { longTable } from '../paged.js';
import { inPlainWords } from '../reasons.js';
import { session } from '../session.js';
import { actions, button, card, empty, facts, heading, notice, padded, pair } from '../widgets.js';

const scope = (vhost) => vhost ? `vhost ${vhost}` : 'the whole broker';

async function save() {
  const href = URL.createObjectURL(await getFile(within('definitions', session.vhost)));
  h('a', { href, download: `definitions-${new Date().toISOString().slice(0, 10)}.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The broker is the judge of the file. This only says what is in it.
async function contents({ file, vhost }) {
  let lists;
  try {
    lists = Object.entries(JSON.parse(await file.text())).filter(([, value]) => Array.isArray(value) && value.length);
  } catch {
    return notice('warn', 'The file cannot be previewed, since it is not JSON in UTF-8.');
  }
  return h('div', { class: 'stack findings' },
    lists.length ? facts(...lists.map(([name, items]) => [name.replaceAll('_', ' '), count(items.length)])) : notice('warn', 'The file defines nothing.'),
    notice('warn', `This goes into ${scope(vhost)}. It replaces the users, permissions, policies and parameters of the same names, and a policy applies at once.`));
}

export function definitionsPage(view) {
  const result = slot();
  let skipped = null;
  const load = () => ask({
    title: 'Import definitions',
    verb: 'Import',
    fields: [
      input('file', 'File', { type: 'file', accept: '.json,application/json', required: true }),
      select('vhost', 'Into', ['', ...session.vhosts], session.vhost, scope),
    ],
    review: contents,
    async submit({ file, vhost }) {
      skipped = (await postFile(within('definitions', vhost), file))?.skipped ?? [];
      toast(skipped.length ? 'warn' : 'good', skipped.length ? `Imported, with ${plural(skipped.length, 'note')} on what was skipped or changed.` : 'Imported.');
    },
  });
  view.show('Definitions', heading('Definitions', 'Users, vhosts, queues, exchanges, bindings and policies as one file, in RabbitMQ’s format.'),
    pair(
      card('Export', padded(
        h('p', {}, `Save the definitions of ${scope(session.vhost)}. The file has no messages, but it can hold password hashes and the logins of shovels.`),
        actions(button('Export', reporting(save), 'primary')))),
      card('Import', padded(
        h('p', {}, 'Add the definitions in a file. If one is invalid, nothing changes. A queue or exchange that exists stays as it is.'),
        actions(button('Import', load, 'primary'))))),
    result);
  view.poll(() => skipped, (notes) => update(result, notes && card('Skipped by the last import', longTable(view, 'notes', notes, [
    { title: 'Entry', cell: (s) => s.entry },
    { title: 'Reason', cell: (s) => inPlainWords(s.reason) },
  ], empty('Nothing was skipped')))), 60_000);
}
