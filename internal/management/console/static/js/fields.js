// The fields of forms.
import { h } from './dom.js';
import { oneVHost, session } from './session.js';

const field = (label, control, hint) => h('label', { class: 'field' }, h('span', {}, label), control, hint && h('small', {}, hint));

export const input = (name, label, { hint, ...attributes } = {}) =>
  field(label, h('input', { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes }), hint);

// The name of something that may be new.
export const nameInput = (name = 'name', label = 'Name', hint) => input(name, label, { hint, required: true, 'data-new-name': true });

// Refuses a name that could not be told from another by looking at it.
function checkName(name) {
  if (name !== name.trim()) throw new Error('The name begins or ends with a space.');
  if (/[\p{Cc}\p{Cf}]|[^\S ]| {2}/u.test(name)) throw new Error('The name has an invisible character, or two spaces in a row.');
}

export function lines(name, label, { hint, value = '', ...attributes } = {}) {
  const area = h('textarea', { name, rows: 3, autocapitalize: 'off', spellcheck: 'false', ...attributes });
  area.value = value;
  return field(label, area, hint);
}

export const fieldLines = (name, label, attributes) =>
  lines(name, label, { hint: 'One name=value a line. A value is read as JSON if that changes nothing, and else as text.', ...attributes });

export const options = (values, chosen, text = (value) => value) =>
  values.map((value) => h('option', { value, selected: value === chosen }, text(value)));

export const select = (name, label, values, chosen, text) => field(label, h('select', { name }, options(values, chosen, text)));
export const checkbox = (name, label, checked) => h('label', { class: 'check' }, h('input', { type: 'checkbox', name, checked }), label);

// A choice outside a form. choices maps each value to its text.
export const chooser = (label, choices, chosen, onChoice, name) => h('select', { name, class: 'chooser', 'aria-label': label, onchange: ({ target }) => onChoice(target.value) },
  options([...choices.keys()], chosen, (value) => choices.get(value)));

export const vhostField = (chosen = oneVHost()) => session.vhosts.length > 1
  ? select('vhost', 'Vhost', session.vhosts, chosen)
  : h('input', { type: 'hidden', name: 'vhost', value: chosen });

// Brings the lists of vhosts in a page or an open form up to date. What is chosen stays, so that
// nothing goes to another vhost unnoticed.
export function refreshVHostLists() {
  for (const list of document.querySelectorAll('select[name=vhost]')) {
    const listed = new Set([...list.options].map((option) => option.value));
    for (const option of [...list.options]) if (option.value && !option.selected && !session.vhosts.includes(option.value)) option.remove();
    list.append(...options(session.vhosts.filter((name) => !listed.has(name))));
  }
}

export function values(form) {
  for (const name of form.querySelectorAll('[data-new-name]')) checkName(name.value);
  const valueOf = (e) => ({ checkbox: e.checked, file: e.files?.[0] })[e.type] ?? e.value;
  return Object.fromEntries([...form.elements].filter((e) => e.name).map((e) => [e.name, valueOf(e)]));
}

// Calls onSearch once typing pauses.
export function searchBox(label, value, onSearch) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => onSearch(target.value), 150);
  };
  return h('input', { type: 'search', 'aria-label': label, placeholder: label, value, oninput });
}
