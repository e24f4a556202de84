// Long tables, with a search and pages.
import { get, query } from './api.js';
import { h, slot, update } from './dom.js';
import { searchBox } from './fields.js';
import { count } from './format.js';
import { actions, empty, table } from './widgets.js';

function pager({ page, size, total }, go) {
  const pages = Math.ceil(total / size);
  const turn = (text, to) => h('button', { disabled: to < 1 || to > pages || to === page, onclick: () => go(to) }, text);
  return total > 0 && h('div', { class: 'pager' },
    h('span', {}, `${count((page - 1) * size + 1)}–${count(Math.min(page * size, total))} of ${count(total)}`),
    pages > 1 && actions(turn('First', 1), turn('Previous', page - 1), turn('Next', page + 1), turn('Last', pages)));
}

const noMatch = (noun, search) => empty(`No ${noun} match “${search}”`);

// A live list that the broker searches, sorts and pages, so that its length costs the browser
// nothing. filter(go) gives a control whose changes go into the address, and asking() the part
// of the query that they and the search make.
export function pagedList(view, { from, noun, columns, whenEmpty, filter, asking = ({ search }) => ({ name: search }) }) {
  const size = 50;
  const state = view.parameters;
  const body = slot();
  const go = (changes) => {
    view.remember({ page: null, ...changes });
    view.refresh();
  };

  async function load() {
    const ask = (page) => get(from + query({ page, page_size: size, sort: state.sort, sort_reverse: state.reverse, ...asking(state) }));
    try {
      return await ask(state.page ?? 1);
    } catch (error) {
      if (error.status !== 400 || !state.page) throw error;
      view.remember({ page: null }); // the list has shrunk
      return ask(1);
    }
  }

  function draw(list) {
    const order = {
      field: state.sort ?? 'name',
      direction: state.reverse ? 'descending' : 'ascending',
      by: (c) => go({ sort: c.sort, reverse: (c.sort === order.field ? !state.reverse : c.number) || null }),
    };
    const nothing = state.search ? noMatch(noun, state.search) : list.total_count ? empty(`No ${noun} pass this filter`) : whenEmpty;
    update(body, table(list.items, columns, nothing, order), pager({ page: list.page, size, total: list.filtered_count }, (page) => go({ page })));
  }

  update(body, empty('Loading…'));
  view.poll(load, draw);
  return h('section', { class: 'card' },
    h('header', {}, searchBox(`Search ${noun}`, state.search, (search) => go({ search })), filter?.(go)), body);
}

const texts = (value) => value && typeof value === 'object' ? Object.values(value).flatMap(texts) : typeof value === 'string' ? [value] : [];

// A table of rows that the page has loaded whole. The view keeps its search and page under noun.
export function longTable(view, noun, rows, columns, whenEmpty) {
  const size = 20;
  const [searchKey, pageKey] = [`${noun} search`, `${noun} page`];
  const search = view.parameters[searchKey] ?? '';
  if (rows.length <= size && !search) return table(rows, columns, whenEmpty);
  const go = (changes) => {
    view.remember({ [pageKey]: null, ...changes });
    view.redraw();
  };
  const wanted = search.toLowerCase();
  const found = search ? rows.filter((row) => texts(row).some((text) => text.toLowerCase().includes(wanted))) : rows;
  const page = Math.max(Math.min(Number.parseInt(view.parameters[pageKey]) || 1, Math.ceil(found.length / size)), 1);
  return [
    h('div', { class: 'toolbar' }, searchBox(`Search ${noun}`, search, (text) => go({ [searchKey]: text }))),
    table(found.slice((page - 1) * size, page * size), columns, noMatch(noun, search)),
    pager({ page, size, total: found.length }, (to) => go({ [pageKey]: to })),
  ];
}
