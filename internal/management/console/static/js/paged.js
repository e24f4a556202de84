// A live list that the broker searches, sorts and pages, so that its length
// costs the browser nothing.
import { get, query } from './api.js';
import { h, slot, update } from './dom.js';
import { count } from './format.js';
import { actions, empty, table } from './widgets.js';

const pageSize = 50;

export function pagedList(view, { from, noun, columns, whenEmpty }) {
  const state = view.parameters;
  const body = slot();
  const go = (changes) => {
    view.remember({ page: null, ...changes });
    view.refresh();
  };

  async function load() {
    const ask = (page) => get(from + query({ page, page_size: pageSize, name: state.search, sort: state.sort, sort_reverse: state.reverse }));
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
    const first = (list.page - 1) * pageSize + 1;
    const turn = (text, page) => h('button', { disabled: page < 1 || page > list.page_count || page === list.page, onclick: () => go({ page }) }, text);
    update(body,
      table(list.items, columns, state.search ? empty(`No ${noun} match “${state.search}”`) : whenEmpty, order),
      list.items.length > 0 && h('div', { class: 'pager' },
        h('span', {}, `${count(first)}–${count(first + list.items.length - 1)} of ${count(list.filtered_count)}`),
        list.page_count > 1 && actions(turn('First', 1), turn('Previous', list.page - 1), turn('Next', list.page + 1), turn('Last', list.page_count))));
  }

  update(body, empty('Loading…'));
  view.poll(load, draw);
  return h('section', { class: 'card' }, h('header', {}, searchBox(`Search ${noun}`, state.search, (search) => go({ search }))), body);
}

// Calls onSearch once typing pauses.
export function searchBox(label, value, onSearch) {
  let timer;
  const oninput = ({ target }) => {
    clearTimeout(timer);
    timer = setTimeout(() => onSearch(target.value), 150);
  };
  return h('input', { type: 'search', 'aria-label': label, placeholder: `${label}  ( / )`, value, oninput });
}
