// Pages through messages. It reloads by itself only if it has come to contradict the page, so
// that a message stays put while it is read.
import { get, query } from './api.js';
import { h, replace, slot } from './dom.js';
import { actions, empty, notice } from './widgets.js';

// draw(messages, page) gives the content of a page, and filter() more of the query.
export function messageBrowser(from, draw, filter = () => ({})) {
  const element = slot();
  let cursors = [null]; // of each page so far
  let latest = 0;
  let shown = null; // how many messages, or null while that is not known

  async function show(wanted) {
    const turn = ++latest;
    const focused = element.contains(document.activeElement);
    let content;
    shown = null;
    try {
      const page = await get(from + query({ count: 20, truncate: 50_000, after: wanted.at(-1), ...filter() }));
      if (turn !== latest) return;
      cursors = wanted;
      shown = page.items.length;
      content = [
        page.next && !shown ? empty('Nothing on this page', 'The search has more to look through.') : draw(page.items, page),
        (cursors.length > 1 || page.next) && h('div', { class: 'pager' }, `Page ${cursors.length}`, actions(
          h('button', { disabled: cursors.length === 1, onclick: () => show(cursors.slice(0, -1)) }, 'Previous'),
          h('button', { disabled: !page.next, onclick: () => show([...cursors, page.next]) }, 'Next'))),
      ];
    } catch (error) {
      if (turn !== latest) return;
      content = h('div', { class: 'padded' }, notice('bad', `The messages cannot be shown. ${error.message}`));
    }
    replace(element, content);
    if (focused) element.querySelector('summary')?.focus();
  }

  const reload = () => show([null]);

  // Is told how many messages there are by now.
  function follow(count) {
    const searching = Object.values(filter()).some(Boolean);
    if (shown !== null && !searching && !shown !== !count && !element.querySelector('details[open]')) reload();
  }

  replace(element, empty('Loading…'));
  show(cursors);
  return { element, reload, follow };
}
