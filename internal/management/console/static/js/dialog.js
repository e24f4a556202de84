// Forms in dialogs, their fields, and the short notes that follow them.
import { h, update } from './dom.js';
import { oneVHost, session } from './session.js';
import { actions, button, notice } from './widgets.js';

const field = (label, control, hint) => h('label', { class: 'field' }, h('span', {}, label), control, hint && h('small', {}, hint));

export const input = (name, label, { hint, ...attributes } = {}) =>
  field(label, h('input', { name, autocomplete: 'off', spellcheck: 'false', ...attributes }), hint);

export function lines(name, label, { hint, value = '', ...attributes } = {}) {
  const area = h('textarea', { name, rows: 3, spellcheck: 'false', ...attributes });
  area.value = value;
  return field(label, area, hint);
}

export const fieldLines = (name, label, attributes) =>
  lines(name, label, { hint: 'One name=value a line. Values are read as JSON if they can be, and else as text.', ...attributes });

export const options = (values, chosen, text = (value) => value) =>
  values.map((value) => h('option', { value, selected: value === chosen }, text(value)));

export const select = (name, label, values, chosen, text) => field(label, h('select', { name }, options(values, chosen, text)));
export const checkbox = (name, label, checked) => h('label', { class: 'check' }, h('input', { type: 'checkbox', name, checked }), label);

export const vhostField = (chosen = oneVHost()) => session.vhosts.length > 1
  ? select('vhost', 'Vhost', session.vhosts, chosen)
  : h('input', { type: 'hidden', name: 'vhost', value: chosen });

export const values = (form) =>
  Object.fromEntries([...form.elements].filter((e) => e.name).map((e) => [e.name, e.type === 'checkbox' ? e.checked : e.value]));

// Asks for fields and hands them to submit. If that fails the dialog stays, with
// the reason and all that was typed.
export function ask({ title, fields, verb, danger, submit }) {
  const problem = h('p', { class: 'notice bad', role: 'alert' });
  const confirm = h('button', { class: danger ? 'primary danger' : 'primary' }, verb);
  async function onsubmit(event) {
    event.preventDefault();
    confirm.disabled = true;
    try {
      await submit(values(event.target));
      dialog.close();
      dispatchEvent(new Event('changed'));
    } catch (error) {
      update(problem, error.message);
    }
    confirm.disabled = false;
  }
  const dialog = h('dialog', { 'aria-label': title },
    h('form', { onsubmit }, h('h2', {}, title), fields, problem, actions(button('Cancel', () => dialog.close()), confirm)));
  dialog.addEventListener('close', () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

// Asks before something that cannot be undone. The focus starts on Cancel.
export const confirm = (title, consequence, verb, submit) => ask({ title, fields: h('p', {}, consequence), verb, danger: true, submit });

export function toast(tone, ...children) {
  const note = notice(tone, children);
  document.querySelector('.toasts').append(note);
  setTimeout(() => note.remove(), tone === 'good' ? 5000 : 15_000);
}
