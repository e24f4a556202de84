// The pieces that pages are made of.
import { contact } from './contact.js';
import { h } from './dom.js';
import { formatFields } from './json.js';
import { session } from './session.js';

// Shows the spaces in a name that would otherwise look like another.
export const visible = (name) => name.replace(/^\s+|\s+$|\s{2,}/g, (spaces) => '␣'.repeat(spaces.length));

export const heading = (title, detail, ...buttons) => h('header', { class: 'heading' },
  h('div', {}, h('h1', { tabindex: -1 }, title), h('p', { class: 'muted' }, detail)), actions(buttons));

export const actions = (...children) => h('div', { class: 'actions' }, children);
export const button = (text, onclick, kind) => h('button', { type: 'button', class: kind, onclick }, text);
export const linkButton = (text, href) => h('a', { class: 'button', href }, text);
export const badge = (text, tone = '') => h('span', { class: `badge ${tone}` }, text);
// A state that is only known while the broker answers.
export const liveBadge = (text, tone) => contact.lost ? badge('unknown') : badge(text, tone);
export const chips = (...children) => h('span', { class: 'chips' }, children);
export const muted = (...children) => h('span', { class: 'muted' }, children);
export const notice = (tone, ...children) => h('p', { class: `notice ${tone}` }, children);
export const empty = (title, hint) => h('div', { class: 'empty' }, h('strong', {}, title), hint);
export const pair = (...children) => h('div', { class: 'pair' }, children);
export const padded = (...children) => h('div', { class: 'padded stack' }, children);
export const key = (text) => text === '' ? muted('(empty)') : h('code', {}, visible(text));
export const fieldChips = (fields) => chips(formatFields(fields).map((text) => h('code', {}, text)));

export const card = (title, content, ...tools) =>
  h('section', { class: 'card' }, h('header', {}, h('h2', {}, title), actions(tools)), content);

// Each entry is [label, value, href], or false to leave it out.
export const stats = (...entries) => h('div', { class: 'stats' }, entries.filter(Boolean).map(([label, value, href]) =>
  h(href ? 'a' : 'div', { class: 'stat', href }, h('span', {}, label), h('strong', {}, value))));

// Each entry is [label, value]. One with no value is left out.
export const facts = (...entries) => h('dl', { class: 'facts' }, entries
  .filter(([, value]) => value != null && value !== false && value !== '')
  .map(([label, value]) => [h('dt', {}, label), h('dd', {}, value)]));

export const flags = (o) => [
  o.durable === false && badge('transient', 'warn'), o.auto_delete && badge('auto-delete'),
  o.exclusive && badge('exclusive'), o.internal && badge('internal'), o.policy && badge(`policy ${o.policy}`, 'good'),
];

export const vhostColumn = { title: 'Vhost', cell: (o) => o.vhost, when: () => !session.vhost && session.vhosts.length > 1 };

// A column has a title and a cell(row), and may have:
//   number  aligns it right
//   sort    the field by which order.by sorts it
//   when    shows the column only if it holds for some row
// The first two cells name a row.
export function table(rows, allColumns, whenEmpty, order) {
  if (!rows.length) return whenEmpty;
  const columns = allColumns.filter((c) => !c.when || rows.some(c.when));
  const align = (c) => c.number && 'number';
  const head = (c) => h('th', { scope: 'col', class: align(c), 'aria-sort': c.sort && c.sort === order?.field && order.direction },
    order && c.sort ? button(c.title, () => order.by(c)) : c.title || h('span', { class: 'unseen' }, 'Actions'));
  const line = (row) => {
    const cells = columns.map((c) => h('td', { class: align(c), 'data-label': c.title }, c.cell(row)));
    return h('tr', { 'data-key': cells.slice(0, 2).map((cell) => cell.textContent) }, cells);
  };
  return h('div', { class: 'scroll' }, h('table', { class: columns.length > 3 && 'wide' }, h('thead', {}, h('tr', {}, columns.map(head))), h('tbody', {}, rows.map(line))));
}

export const buttonsColumn = (buttons) => ({ number: true, cell: (row) => actions(buttons(row)) });
