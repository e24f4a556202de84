// The form that publishes a message.
import { exchangePath, post } from './api.js';
import { ask, checkbox, fieldLines, input, lines, toast } from './dialog.js';
import { h } from './dom.js';
import { exchangeName } from './format.js';
import { parseFields } from './json.js';
import { explainURL } from './links.js';

export function publish(vhost, exchange, key = '', headerText = '', then) {
  ask({
    title: `Publish to ${exchangeName(exchange)}`,
    verb: 'Publish',
    fields: [
      input('key', 'Routing key', { value: key }),
      lines('body', 'Body', { rows: 4 }),
      fieldLines('headers', 'Headers', { rows: 2, value: headerText }),
      lines('properties', 'Properties', { rows: 2, placeholder: 'content_type=application/json\nmessage_id=order-17' }),
      checkbox('persistent', 'Persistent', true),
    ],
    async submit(form) {
      const headers = parseFields(form.headers);
      const properties = { delivery_mode: form.persistent ? 2 : 1 };
      for (const [name, value] of Object.entries(parseFields(form.properties))) {
        const numeric = ['delivery_mode', 'priority', 'timestamp'].includes(name);
        properties[name] = numeric || typeof value === 'string' ? value : JSON.stringify(value);
      }
      if (Object.keys(headers).length) properties.headers = headers;
      const { routed } = await post(`${exchangePath({ vhost, name: exchange })}/publish`,
        { routing_key: form.key, properties, payload: form.body, payload_encoding: 'string' });
      const why = (text) => h('a', { href: explainURL(vhost, exchange, form.key, headers) }, text);
      if (routed) toast('good', 'Published. ', why('See where it went'));
      else toast('warn', 'Published, but no queue took it. ', why('See why'));
      await then?.();
    },
  });
}
