// The messages that wait in a delayed exchange.
import { exchangePath, post } from './api.js';
import { messageBrowser } from './browser.js';
import { ask, toast } from './dialog.js';
import { h } from './dom.js';
import { plural } from './format.js';
import { message } from './message.js';
import { searchBox } from './paged.js';
import { actions, button, card, empty, key, muted } from './widgets.js';

export function delayed(x) {
  const from = `${exchangePath(x)}/delayed`;
  let wanted = '';

  const settle = (id, action, verb, effect) => ask({
    title: `${verb}?`,
    verb,
    danger: action === 'cancel',
    fields: h('p', {}, 'Every waiting message with the id ', key(id), ` is ${effect}.`),
    async submit() {
      const { count, unroutable } = await post(`${from}/${action}`, { message_id: id });
      if (unroutable) toast('bad', `${plural(unroutable, 'message')} of ${count} reached no queue.`);
      else toast('good', `${plural(count, 'message')} ${effect}.`);
      await browser.reload();
    },
  });
  const tools = ({ properties: { message_id: id } }) => id
    ? actions(button('Release now', () => settle(id, 'release', 'Release now', 'routed at once')),
      button('Drop', () => settle(id, 'cancel', 'Drop', 'dropped'), 'danger'))
    : muted('Only a message with a message_id can be released or dropped.');

  const browser = messageBrowser(from, (messages) => messages.length
    ? messages.map((m) => message(x.vhost, m, { tools: tools(m) }))
    : empty(wanted ? `No waiting message has the id “${wanted}”` : 'No messages are waiting', 'A message waits here for as many milliseconds as its x-delay header says.'),
  () => ({ message_id: wanted }));

  const search = searchBox('Find a message_id', '', (id) => {
    wanted = id;
    browser.reload();
  });
  return { reload: browser.reload, element: card('Delayed messages', browser.element, search, button('Refresh', browser.reload)) };
}
