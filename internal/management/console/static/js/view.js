// One visit to a page: its place in the document, its address, and the polling
// that keeps it live.
import { query } from './api.js';
import { h, replace, slot, update } from './dom.js';
import { empty } from './widgets.js';

export class View {
  #content = slot();
  #problem = h('p', { class: 'notice bad', role: 'alert' });
  #polls = [];
  #left = false;

  constructor(main, names, parameters) {
    this.names = names;
    this.parameters = parameters;
    replace(main, this.#problem, this.#content);
  }

  show(title, ...children) {
    if (this.#left) return;
    document.title = `${title} · settmq`;
    replace(this.#content, children);
    this.#content.querySelector('h1')?.focus({ preventScroll: true });
  }

  // Puts the page's state in its address, so that it can be reloaded or sent.
  remember(parameters) {
    if (this.#left) return;
    Object.assign(this.parameters, parameters);
    history.replaceState(null, '', location.hash.split('?')[0] + query(this.parameters));
  }

  // Draws what load returns, now and then every so often while the page is
  // seen. An answer that a later one has overtaken is dropped.
  poll(load, draw, everyMs = 2000) {
    const poll = { latest: 0 };
    poll.run = async () => {
      clearTimeout(poll.timer);
      if (this.#left) return;
      const turn = ++poll.latest;
      const current = () => turn === poll.latest && !this.#left;
      try {
        const answer = await load();
        if (!current()) return;
        draw(answer);
        poll.error = null;
      } catch (error) {
        if (!current()) return;
        poll.error = error;
      }
      this.#report();
      if (!document.hidden) poll.timer = setTimeout(poll.run, everyMs);
    };
    this.#polls.push(poll);
    poll.run();
  }

  refresh = () => Promise.all(this.#polls.map((poll) => poll.run()));

  #report() {
    const error = this.#polls.find((poll) => poll.error)?.error;
    const text = error?.status === 404 ? 'This no longer exists.' : error?.message;
    update(this.#problem, error?.status === 0 ? `${text} What you see may be out of date; trying again.` : text);
  }

  // Shows why the page could not be opened at all.
  fail(error, retry) {
    const title = { 404: 'Not found', 401: 'Not allowed' }[error.status] ?? 'This page cannot be shown';
    const why = error.status === 404 ? 'There is nothing of this name. It may have been deleted.' : error.message;
    this.show(title, h('h1', { tabindex: -1 }, title),
      h('section', { class: 'card' }, empty(why, h('p', {}, h('button', { onclick: retry }, 'Try again')))));
  }

  leave() {
    this.#left = true;
  }
}
