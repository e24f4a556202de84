// The form that publishes a message.
import { exchangePath, post } from './api.js';
import { ask, toast } from './dialog.js';
import { h } from './dom.js';
import { checkbox, fieldLines, input, lines } from './fields.js';
import { exchangeName } from './format.js';
import { parseFields, splitFields } from './json.js';
import { refuseUnknown } from './known.js';
import { explainURL } from './links.js';

const textProperties = ['content_type', 'content_encoding', 'message_id', 'correlation_id', 'reply_to', 'expiration', 'type', 'user_id', 'app_id', 'cluster_id'];
const numberProperties = ['priority', 'timestamp', 'delivery_mode'];

function parseProperty([name, value]) {
  const known = [...textProperties, ...numberProperties];
  refuseUnknown('property', name, known, `Put it under Headers, or use one of ${known.join(', ')}.`);
  if (textProperties.includes(name)) return [name, value];
  if (!/^\d{1,15}$/.test(value)) throw new Error(`${name} must be a whole number, not "${value}".`);
  return [name, Number(value)];
}

function report({ routed, duplicate, taken }, why) {
  if (duplicate) toast('warn', taken ? 'Published, but some queues dropped it as a duplicate.' : 'It was dropped as a duplicate.');
  else if (routed) toast('good', 'Published. ', why('See where it went'));
  else toast('warn', 'No queue took it. ', why('See why'));
}

export function publish(vhost, exchange, key = '', headerText = '', then) {
  ask({
    title: `Publish to ${exchangeName(exchange)} in vhost ${vhost}`,
    verb: 'Publish',
    fields: [
      input('key', 'Routing key', { value: key }),
      lines('body', 'Body', { rows: 4 }),
      fieldLines('headers', 'Headers', { rows: 2, value: headerText }),
      lines('properties', 'Properties', { rows: 2, placeholder: 'content_type=application/json\nmessage_id=order-17', hint: 'Each value is sent as it is written.' }),
      checkbox('persistent', 'Persistent', true),
    ],
    async submit(form) {
      const headers = parseFields(form.headers);
      const properties = { delivery_mode: form.persistent ? 2 : 1, ...Object.fromEntries(splitFields(form.properties).map(parseProperty)) };
      if (Object.keys(headers).length) properties.headers = headers;
      const answer = await post(`${exchangePath({ vhost, name: exchange })}/publish`,
        { routing_key: form.key, properties, payload: form.body, payload_encoding: 'string' });
      report(answer, (text) => h('a', { href: explainURL(vhost, exchange, form.key, headers) }, text));
      await then?.();
    },
  });
}
