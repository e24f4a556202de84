// What has happened to the messages with a key, as timelines.
import { get, optional, path, post, query, within } from '../api.js';
import { messageBrowser } from '../browser.js';
import { ask, toast } from '../dialog.js';
import { h } from '../dom.js';
import { input, select, values } from '../fields.js';
import { bytes, count, instant, time } from '../format.js';
import { exchangeLink, historyURL, queueLink } from '../links.js';
import { body } from '../message.js';
import { session } from '../session.js';
import { actions, badge, button, card, empty, facts, fieldChips, heading, key, muted, pair } from '../widgets.js';

const tones = { acked: 'good', replayed: 'good', requeued: 'warn', retrying: 'warn', duplicate: 'warn', rejected: 'bad', expired: 'bad', dead_lettered: 'bad', dropped: 'bad', purged: 'bad' };

const words = (name) => name.replaceAll('_', ' ');

function event(vhost, e) {
  const tone = tones[e.kind] ?? '';
  const details = [
    e.from && ['from ', queueLink(vhost, e.from)],
    e.to?.length > 0 && ['to ', e.to.map((name, i) => [i > 0 && ', ', queueLink(vhost, name)])],
    e.reason && words(e.reason), e.due_at && `until ${time(e.due_at)}`,
    e.user && `user ${e.user}`, e.consumer && `consumer ${e.consumer}`, e.connection && e.connection.split(' -> ')[0],
  ].filter(Boolean);
  return h('li', { class: tone }, badge(words(e.kind), tone), ' ', instant(e.time), h('div', { class: 'muted' }, details.map((part, i) => [i > 0 && ' · ', part])));
}

const resend = (vhost, m, then) => ask({
  title: 'Send this message again?',
  verb: 'Send again',
  fields: h('p', {}, `A copy goes to the back of ${m.queue} in vhost ${vhost}, and to no other queue.`),
  async submit() {
    await post(path`history/${vhost}/resend`, { queue: m.queue, seq: m.seq });
    toast('good', `Sent to ${m.queue}.`);
    await then();
  },
});

const story = (vhost, m, reload) => h('article', { class: 'story' },
  h('header', { class: 'actions' }, h('h2', {}, queueLink(vhost, m.queue), muted(` #${m.seq}`)),
    !m.gone && badge('still in the queue', 'warn'), m.incomplete && badge('events may be missing', 'warn')),
  pair(
    h('div', { class: 'stack' }, h('ol', { class: 'timeline' }, m.events.map((e) => event(vhost, e))),
      m.events_omitted > 0 && muted(`${count(m.events_omitted)} events in the middle are left out.`)),
    h('div', { class: 'stack' },
      facts(['Keys', fieldChips(m.keys)], ['Exchange', exchangeLink(vhost, m.exchange)], ['Routing key', key(m.routing_key)],
        ['Size', m.payload == null && bytes(m.payload_bytes)]),
      m.payload != null && [body(m), actions(button('Send again', () => resend(vhost, m, reload)))])));

// Returns those of some vhosts in which a search finds anything, or has more to look through.
async function promising(vhosts, search) {
  const found = [];
  for (const vhost of vhosts) {
    const page = await optional(path`history/${vhost}` + query({ ...search, count: 1, truncate: 1 }));
    if (page?.items.length || page?.next) found.push(vhost);
  }
  return found;
}

function searchForm({ vhost, key: wanted, queue }, again) {
  const choices = session.vhost ? session.vhosts : ['', ...session.vhosts];
  const form = h('form', { class: 'explain padded' },
    input('key', 'Message id or key', { value: wanted }),
    input('queue', 'Queue', { value: queue, placeholder: 'any' }),
    session.vhosts.length > 1 && select('vhost', 'Vhost', choices, vhost, (name) => name || 'All vhosts'),
    actions(h('button', { class: 'primary' }, 'Find')));
  form.onsubmit = (submitted) => {
    submitted.preventDefault();
    const to = historyURL(values(form));
    if (to === location.hash) again();
    location.hash = to;
  };
  return h('section', { class: 'card' }, form);
}

export async function historyPage(view) {
  const { vhost = session.vhost, key: wanted, queue } = view.parameters;
  const search = { key: wanted, queue };
  const queues = await get(`${within('queues', vhost)}?columns=history_bytes&sort=history_bytes&sort_reverse=true&page=1&page_size=1`);
  const where = vhost ? ` in vhost ${vhost}` : '';
  const nothing = (title) => queues.items[0]?.history_bytes != null
    ? empty(title, `Only the queues${where} that keep a history, and that you may read, are searched.`)
    : empty(`No queue${where} keeps a history`, h('span', {}, 'A ', h('a', { href: '#/policies' }, 'policy'), ' with ', key('history-age=1D'), ' turns it on.'));

  function stories(inVHost) {
    const browser = messageBrowser(path`history/${inVHost}`,
      (found) => found.length ? found.map((m) => story(inVHost, m, browser.reload)) : nothing('Nothing was found'), () => search);
    return card(`Vhost ${inVHost}`, browser.element);
  }

  const asked = Boolean(wanted || queue);
  const vhosts = !asked ? [] : vhost ? [vhost] : await promising(session.vhosts, search);
  view.show('History', heading('History', 'What happened to a message, also after it has gone.'),
    searchForm({ ...search, vhost }, () => dispatchEvent(new Event('hashchange'))),
    vhosts.length ? vhosts.map(stories) : h('section', { class: 'card' }, nothing(asked ? 'Nothing was found' : 'Give a key or a queue')));
}
