// The addresses of the console's pages, and links to them.
import { query } from './api.js';
import { h } from './dom.js';
import { exchangeName } from './format.js';
import { formatFields } from './json.js';
import { visible } from './widgets.js';

const at = (...names) => `#/${names.map(encodeURIComponent).join('/')}`;

export const queueURL = (vhost, name) => at('queues', vhost, name);
export const exchangeURL = (vhost, name) => at('exchanges', vhost, name || 'amq.default');
export const historyURL = (parameters) => at('history') + query(parameters);
export const routesURL = (parameters) => at('routes') + query(parameters);

// The page that explains the route of a message.
export const explainURL = (vhost, exchange, key, headers) =>
  routesURL({ vhost, exchange: exchange || 'amq.default', key, headers: formatFields(headers).join('\n') });

export const queueLink = (vhost, name, text = visible(name)) => h('a', { href: queueURL(vhost, name) }, text);
export const exchangeLink = (vhost, name) => h('a', { href: exchangeURL(vhost, name) }, visible(exchangeName(name)));
export const historyLink = (vhost, key) => h('a', { href: historyURL({ vhost, key }) }, key);
export const connectionLink = (name, text) => h('a', { href: at('connections', name) }, text || name);
export const destinationLink = (b) => (b.destination_type === 'queue' ? queueLink : exchangeLink)(b.vhost, b.destination);
