import { get, optional, path, put, refuseExisting, remove } from '../api.js';
import { ask, confirm } from '../dialog.js';
import { slot, update } from '../dom.js';
import { input, nameInput, select, vhostField } from '../fields.js';
import { editLimits } from '../limits.js';
import { longTable } from '../paged.js';
import { session } from '../session.js';
import { badge, button, buttonsColumn, card, chips, empty, fieldChips, heading, key, muted, visible } from '../widgets.js';

export async function usersPage(view) {
  await get('users?columns=name'); // so that a refusal is the whole page
  const content = slot();
  view.show('Users', heading('Users', 'Who can log in, and what they can do in which vhost.'), content);
  view.poll(() => Promise.all([get('users?columns=name,tags,limits'), get('permissions')]), ([users, permissions]) =>
    update(content, usersCard(view, users, permissions), permissionsCard(view, users, permissions)), 5000);
}

const knownTags = ['management', 'policymaker', 'monitoring', 'administrator', 'impersonator'];

// The API takes any tag, as RabbitMQ's does. Here a user only keeps those that it has.
function parseTags(text, user) {
  const tags = text.split(/[\s,]+/).filter(Boolean);
  const unknown = tags.find((tag) => !knownTags.includes(tag) && !user?.tags.includes(tag));
  if (unknown) throw new Error(`There is no tag "${unknown}". The tags are ${knownTags.join(', ')}.`);
  return tags;
}

const editUser = (user) => ask({
  title: user ? `Edit ${user.name}` : 'Add a user',
  verb: 'Save',
  fields: [
    !user && nameInput(),
    input('password', 'Password', { type: 'password', autocomplete: 'new-password', required: !user, hint: user && 'Leave it empty to keep the present one.' }),
    input('tags', 'Tags', { value: user?.tags.join(', '), hint: `Any of ${knownTags.join(', ')}. A client needs none.` }),
  ],
  async submit({ name = user.name, password, tags }) {
    const present = await (user ? get(path`users/${name}`) : refuseExisting(path`users/${name}`, name));
    const secret = password ? { password } : { password_hash: present?.password_hash, hashing_algorithm: present?.hashing_algorithm };
    await put(path`users/${name}`, { ...secret, tags: parseTags(tags, user) });
  },
});

const deleteUser = (u) => confirm(`Delete ${u.name}?`,
  ['The user’s permissions go too, and its connections are closed.', u.name === session.user.name && ' This is the user you are logged in as.'],
  'Delete', () => remove(path`users/${u.name}`));

const limit = (u) => editLimits(`Limits of ${u.name}`, (name) => path`user-limits/${u.name}/${name}`, ['max-connections', 'max-channels'], u.limits);

function usersCard(view, users, permissions) {
  const granted = Map.groupBy(permissions, (p) => p.user);
  return card('Users', longTable(view, 'users', users, [
    { title: 'Name', cell: (u) => visible(u.name) },
    { title: 'Tags', cell: (u) => chips(u.tags.map((tag) => badge(tag, tag === 'administrator' ? 'good' : ''))) },
    { title: 'Vhosts', cell: (u) => granted.get(u.name)?.map((p) => p.vhost).join(', ') ?? badge('no access', 'warn') },
    { title: 'Limits', cell: (u) => fieldChips(u.limits), when: (u) => Object.keys(u.limits).length },
    buttonsColumn((u) => [button('Edit', () => editUser(u)), button('Limits', () => limit(u)), button('Delete', () => deleteUser(u), 'danger')]),
  ], empty('No users')), button('Add user', () => editUser()));
}

const rights = ['Configure', 'Write', 'Read'].map((title) => [title.toLowerCase(), title]);
const permissionPath = (p) => path`permissions/${p.vhost}/${p.user}`;

const grant = (users, p) => ask({
  title: p ? `Permissions of ${p.user} in ${p.vhost}` : 'Grant permissions',
  verb: 'Save',
  fields: [
    !p && [select('user', 'User', users.map((u) => u.name)), vhostField()],
    rights.map(([name, title]) => input(name, title, { value: p?.[name] ?? '.*' })),
    muted('Each is a regular expression for queue and exchange names. An empty one allows nothing.'),
  ],
  async submit(form) {
    if (!p && await optional(permissionPath(form))) throw new Error(`${form.user} has permissions in ${form.vhost} already. Use Edit to change them.`);
    await put(permissionPath(p ?? form), { configure: form.configure, write: form.write, read: form.read });
  },
});

const revoke = (p) => confirm('Revoke these permissions?', `${p.user} can no longer use the vhost ${p.vhost}.`, 'Revoke', () => remove(permissionPath(p)));

const permissionsCard = (view, users, permissions) => card('Permissions', longTable(view, 'permissions', permissions, [
  { title: 'User', cell: (p) => p.user },
  { title: 'Vhost', cell: (p) => p.vhost },
  ...rights.map(([name, title]) => ({ title, cell: (p) => p[name] ? key(p[name]) : muted('nothing') })),
  buttonsColumn((p) => [button('Edit', () => grant(users, p)), button('Revoke', () => revoke(p), 'danger')]),
], empty('No permissions', 'No user can connect.')), button('Grant', () => grant(users)));
