// The messages that wait in a delayed or a half-message exchange.
import { exchangePath, post } from './api.js';
import { messageBrowser } from './browser.js';
import { ask, toast } from './dialog.js';
import { h } from './dom.js';
import { searchBox } from './fields.js';
import { plural } from './format.js';
import { message } from './message.js';
import { actions, button, card, empty, key, muted } from './widgets.js';

const kinds = {
  'x-delayed-message': {
    path: 'delayed',
    title: 'Delayed messages',
    hint: 'A message waits here for as many milliseconds as its x-delay header says.',
    route: { action: 'release', verb: 'Release now', effect: 'routed at once' },
    drop: { action: 'cancel', verb: 'Drop', effect: 'dropped', danger: true },
  },
  'x-half-message': {
    path: 'half',
    title: 'Undecided messages',
    hint: 'A message waits here until its sender commits it or rolls it back.',
    route: { action: 'commit', verb: 'Commit', effect: 'routed at once' },
    drop: { action: 'rollback', verb: 'Roll back', effect: 'dropped', danger: true },
  },
};

// Returns null for an exchange of any other type.
export function delayed(x) {
  if (!Object.hasOwn(kinds, x.type)) return null;
  const kind = kinds[x.type];
  const from = `${exchangePath(x)}/${kind.path}`;
  let wanted = '';

  const settle = (id, { action, verb, effect, danger = false }) => ask({
    title: `${verb}?`,
    verb,
    danger,
    fields: h('p', {}, 'Every waiting message with the id ', key(id), ` in ${x.name}, in vhost ${x.vhost}, is ${effect}.`),
    async submit() {
      const { count, unroutable, decision, pending } = await post(`${from}/${action}`, { message_id: id });
      if (unroutable) toast('bad', `${plural(unroutable, 'message')} of ${count} reached no queue.`);
      else if (pending) toast('warn', 'The decision is stored, and is carried out once the disk has room.');
      else if (!count) toast('warn', 'Nothing changed: no message with that id waits any more.', decision && ` The decision that stands is ${decision}.`);
      else toast('good', `${plural(count, 'message')} ${effect}.`);
      await browser.reload();
    },
  });
  const tools = ({ properties: { message_id: id } }) => id
    ? actions(button(kind.route.verb, () => settle(id, kind.route)), button(kind.drop.verb, () => settle(id, kind.drop), 'danger'))
    : muted('Only a message with a message_id can be released or dropped.');

  const browser = messageBrowser(from, (messages) => messages.length
    ? messages.map((m) => message(x.vhost, m, { tools: tools(m) }))
    : empty(wanted ? `No waiting message has the id “${wanted}”` : 'No messages are waiting', kind.hint),
  () => ({ message_id: wanted }));

  const search = searchBox('Find a message_id', '', (id) => {
    wanted = id;
    browser.reload();
  });
  return { ...browser, element: card(kind.title, browser.element, search, button('Refresh', browser.reload)) };
}
