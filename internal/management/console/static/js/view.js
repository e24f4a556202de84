// One visit to a page: its place in the document, its address, and the polling
// that keeps it live.
import { query } from './api.js';
import { contact } from './contact.js';
import { h, replace, slot, update } from './dom.js';
import { empty } from './widgets.js';

export class View {
  #content = slot();
  #problem = h('p', { class: 'notice bad', role: 'alert' });
  #polls = [];
  #left = false;
  shown = false;
  failed = false;

  constructor(main, names, parameters) {
    this.names = names;
    this.parameters = parameters;
    replace(this.#content, empty('Loading…'));
    replace(main, this.#problem, this.#content);
  }

  show(title, ...children) {
    if (this.#left) return;
    this.shown = true;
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
        poll.draw = () => draw(answer);
        poll.draw();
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

  // Draws the last answers again.
  redraw() {
    if (this.#left) return;
    for (const poll of this.#polls) poll.draw?.();
    this.#report();
  }

  // While contact is lost, the banner above the page says why.
  #report() {
    const error = this.#polls.find((poll) => poll.error)?.error;
    const text = error?.status === 404 ? 'This no longer exists.' : error?.message;
    update(this.#problem, error && !contact.lost && `${text} What you see is out of date.`);
    this.#content.classList.toggle('stale', Boolean(error || contact.lost));
  }

  // Shows why the page could not be opened at all.
  fail(error, retry) {
    const title = { 404: 'Not found', 401: 'Not allowed' }[error.status] ?? 'This page cannot be shown';
    const why = error.status === 404 ? 'There is nothing of this name. It may have been deleted.' : error.message;
    this.show(title, h('h1', { tabindex: -1 }, title),
      h('section', { class: 'card' }, empty(why, h('p', {}, h('button', { onclick: retry }, 'Try again')))));
    [this.shown, this.failed] = [false, true];
  }

  leave() {
    this.#left = true;
  }

  // Goes on after leave, for a page that has stayed as it was.
  resume() {
    this.#left = false;
    this.refresh();
  }
}
