import { path, query, remove, within } from '../api.js';
import { messageBrowser } from '../browser.js';
import { confirm } from '../dialog.js';
import { h, replace, slot } from '../dom.js';
import { chooser, searchBox } from '../fields.js';
import { count, duration, time } from '../format.js';
import { queueLink } from '../links.js';
import { body, preview } from '../message.js';
import { pagedList } from '../paged.js';
import { oneVHost, session } from '../session.js';
import { actions, badge, button, card, chips, empty, facts, heading, key, liveBadge, muted, pair, vhostColumn, visible } from '../widgets.js';

const columns = [
  { title: 'Client', sort: 'name', cell: (s) => s.connected ? h('a', { href: `#/connections${query({ search: s.client_id })}` }, visible(s.client_id)) : visible(s.client_id) },
  vhostColumn,
  { title: 'User', sort: 'user', cell: (s) => s.user },
  { title: 'State', sort: 'connected', cell: (s) => s.connected ? liveBadge('connected', 'good') : badge('away') },
  { title: 'Subscriptions', cell: (s) => chips(s.subscriptions.slice(0, 5).map(key), s.subscription_count > 5 && muted(`and ${count(s.subscription_count - 5)} more`)) },
  { title: 'Queues', cell: (s) => chips(s.queues.map((name) => queueLink(s.vhost, name, name.endsWith('0') ? 'QoS 0' : 'QoS 1 and 2'))) },
  { title: 'Messages', number: true, sort: 'messages', cell: (s) => count(s.messages) },
  { title: 'Kept', number: true, cell: (s) => s.expires_at ? `until ${time(s.expires_at)}` : s.kept ? `for ${duration(s.expiry_interval * 1000)}` : muted('no') },
];

function retained(vhost, filter) {
  const from = path`mqtt/retained/${vhost}`;
  const forget = (m) => confirm('Delete this retained message?',
    ['New subscribers to ', key(m.topic), ` in vhost ${vhost} no longer get it. Present ones are not told.`], 'Delete', async () => {
      await remove(from + query({ topic: m.topic }));
      await browser.reload();
    });
  const line = (m) => h('div', { class: 'message' }, h('details', {},
    h('summary', {}, key(m.topic), badge(`QoS ${m.qos}`), preview(m)),
    pair(h('div', { class: 'stack' }, body(m), actions(button('Delete', () => forget(m), 'danger'))),
      facts(['Topic', key(m.topic)], ['Content type', m.properties.content_type], ['Expires', m.expires_at ? time(m.expires_at) : 'never']))));
  const browser = messageBrowser(from, (messages) => messages.length ? messages.map(line)
    : empty(`No retained messages in vhost ${vhost}${filter() ? ` match “${filter()}”` : ''}`, 'You see those that you could subscribe to. Topics that start with $ need a filter that does.'),
  () => ({ filter: filter() }));
  return browser;
}

export function mqttPage(view) {
  const place = slot();
  let browser;
  const open = (vhost) => {
    browser = retained(vhost, () => view.parameters.filter);
    replace(place, browser.element);
  };
  open(oneVHost());
  view.show('MQTT', heading('MQTT', 'The sessions of MQTT clients, and the last retained message of each topic.'),
    pagedList(view, {
      from: within('mqtt/sessions', session.vhost), noun: 'sessions', columns,
      whenEmpty: empty('No sessions', 'A client has one while it is connected, and afterwards if it asks for that.'),
    }),
    card('Retained messages', place,
      !session.vhost && session.vhosts.length > 1 && chooser('Vhost of the retained messages', new Map(session.vhosts.map((name) => [name, name])), oneVHost(), open, 'vhost'),
      searchBox('Topic filter, such as sensors/#', view.parameters.filter, (filter) => {
        view.remember({ filter });
        browser.reload();
      }),
      button('Refresh', () => browser.reload())));
}
