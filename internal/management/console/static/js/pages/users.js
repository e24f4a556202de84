import { get, optional, path, put, remove } from '../api.js';
import { ask, confirm, input, select, vhostField } from '../dialog.js';
import { slot, update } from '../dom.js';
import { count } from '../format.js';
import { loadVHosts } from '../session.js';
import { badge, button, buttonsColumn, card, chips, empty, heading, key, longTable, muted } from '../widgets.js';

export async function usersPage(view) {
  await get('users?columns=name'); // so that a refusal is the whole page
  const content = slot();
  view.show('Users', heading('Users', 'Who can log in, and what they can do in which vhost.'), content);
  view.poll(() => Promise.all([get('users'), get('permissions'), get('vhosts')]), ([users, permissions, vhosts]) =>
    update(content, usersCard(users, permissions), permissionsCard(users, permissions), vhostsCard(vhosts)), 5000);
}

const editUser = (user) => ask({
  title: user ? `Edit ${user.name}` : 'Add a user',
  verb: 'Save',
  fields: [
    !user && input('name', 'Name', { required: true }),
    input('password', 'Password', { type: 'password', autocomplete: 'new-password', required: !user, hint: user && 'Leave it empty to keep the present one.' }),
    input('tags', 'Tags', { value: user?.tags.join(', '), hint: 'Any of management, policymaker, monitoring, administrator and impersonator. A client needs none.' }),
  ],
  async submit({ name = user.name, password, tags }) {
    const present = await optional(path`users/${name}`);
    if (present && !user) throw new Error(`${name} exists already.`);
    const secret = password ? { password } : { password_hash: present?.password_hash, hashing_algorithm: present?.hashing_algorithm };
    await put(path`users/${name}`, { ...secret, tags: tags.split(/[\s,]+/).filter(Boolean) });
  },
});

const deleteUser = (u) => confirm(`Delete ${u.name}?`, 'The user’s permissions go too, and its connections are closed.', 'Delete', () => remove(path`users/${u.name}`));

function usersCard(users, permissions) {
  const granted = Map.groupBy(permissions, (p) => p.user);
  return card('Users', longTable(users, [
    { title: 'Name', cell: (u) => u.name },
    { title: 'Tags', cell: (u) => chips(u.tags.map((tag) => badge(tag, tag === 'administrator' ? 'good' : ''))) },
    { title: 'Vhosts', cell: (u) => granted.get(u.name)?.map((p) => p.vhost).join(', ') ?? badge('no access', 'warn') },
    buttonsColumn((u) => [button('Edit', () => editUser(u)), button('Delete', () => deleteUser(u), 'danger')]),
  ], empty('No users'), 'users'), button('Add user', () => editUser()));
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
  submit: (form) => put(permissionPath(p ?? form), { configure: form.configure, write: form.write, read: form.read }),
});

const revoke = (p) => confirm('Revoke these permissions?', `${p.user} can no longer use the vhost ${p.vhost}.`, 'Revoke', () => remove(permissionPath(p)));

const permissionsCard = (users, permissions) => card('Permissions', longTable(permissions, [
  { title: 'User', cell: (p) => p.user },
  { title: 'Vhost', cell: (p) => p.vhost },
  ...rights.map(([name, title]) => ({ title, cell: (p) => p[name] ? key(p[name]) : muted('nothing') })),
  buttonsColumn((p) => [button('Edit', () => grant(users, p)), button('Revoke', () => revoke(p), 'danger')]),
], empty('No permissions', 'No user can connect.'), 'permissions'), button('Grant', () => grant(users)));

const addVHost = () => ask({
  title: 'Add a vhost',
  verb: 'Add',
  fields: input('name', 'Name', { required: true }),
  submit: ({ name }) => put(path`vhosts/${name}`, {}).then(loadVHosts),
});

const deleteVHost = (v) => ask({
  title: `Delete the vhost ${v.name}?`,
  verb: 'Delete',
  danger: true,
  fields: input('name', 'Type its name to go on', { required: true, hint: 'All its queues, messages, exchanges and policies are gone for good.' }),
  async submit({ name }) {
    if (name !== v.name) throw new Error('That is not its name.');
    await remove(path`vhosts/${name}`);
    await loadVHosts();
  },
});

const vhostsCard = (vhosts) => card('Vhosts', longTable(vhosts, [
  { title: 'Name', cell: (v) => v.name },
  { title: 'Description', cell: (v) => v.description, when: (v) => v.description },
  { title: 'Messages', number: true, cell: (v) => count(v.messages) },
  buttonsColumn((v) => button('Delete', () => deleteVHost(v), 'danger')),
], empty('No vhosts'), 'vhosts'), button('Add vhost', addVHost));
