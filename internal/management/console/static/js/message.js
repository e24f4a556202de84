// One message: a line that opens to show its body, its properties and its past.
import { h } from './dom.js';
import { bytes, count, time } from './format.js';
import { formatValue } from './json.js';
import { exchangeLink, explainURL, queueLink } from './links.js';
import { badge, facts, key, muted, pair } from './widgets.js';

const reasons = { rejected: 'rejected', expired: 'expired', maxlen: 'pushed out', delivery_limit: 'out of tries' };
const reason = (death) => Object.hasOwn(reasons, death.reason) ? reasons[death.reason] : death.reason;

// The message's deaths, latest first. Any publisher can set this header, so it counts only on a dead letter.
export function deaths(m) {
  const header = m.properties.headers?.['x-death'];
  return m.dead_lettered && Array.isArray(header) ? header.filter((d) => typeof d?.queue === 'string' && typeof d.reason === 'string') : [];
}

function past(vhost, m) {
  const died = deaths(m);
  return died.length > 0 && h('ol', { class: 'steps', reversed: true }, died.map((d) => h('li', {},
    badge(reason(d), 'bad'), ' in ', queueLink(vhost, d.queue), d.count > 1 && `, ${count(d.count)} times`,
    typeof d.time === 'number' && muted(` · ${time(d.time * 1000)}`))));
}

export const preview = (m) =>
  h('span', { class: 'preview' }, m.payload_encoding === 'base64' ? `binary, ${bytes(m.payload_bytes)}` : m.payload.slice(0, 200));

export function body(m) {
  const base64 = m.payload_encoding === 'base64';
  const shown = base64 ? atob(m.payload).length : new TextEncoder().encode(m.payload).length;
  return [
    m.payload_bytes > 0 && h('pre', { tabindex: 0 }, m.payload),
    muted(shown < m.payload_bytes && `The first ${bytes(shown)} of `, bytes(m.payload_bytes), base64 && ', in base64'),
  ];
}

function details(vhost, m) {
  const { headers = {}, ...properties } = m.properties;
  const told = (name) => deaths(m).length > 0 && /^x-(death|(first|last)-death-.*)$/.test(name);
  const entry = ([name, value]) => [name, h('code', {}, formatValue(value))];
  return facts(
    ['Exchange', [exchangeLink(vhost, m.exchange), ' · ', h('a', { href: explainURL(vhost, m.exchange, m.routing_key, headers) }, 'explain its route')]],
    ['Routing key', key(m.routing_key)],
    ['Arrived', m.enqueued_at && time(m.enqueued_at)],
    ['Expires', m.expires_at && time(m.expires_at)],
    ['Due', m.due_at && time(m.due_at)],
    ['Checks', m.checks > 0 && count(m.checks)],
    ['Next check', m.next_check_at && time(m.next_check_at)],
    ['Deliveries', m.delivery_count > 0 && count(m.delivery_count)],
    ...Object.entries(properties).map(entry),
    ...Object.entries(headers).filter(([name]) => !told(name)).map(([name, value]) => entry([`header ${name}`, value])));
}

export function message(vhost, m, { selectable, selected, tools }) {
  const [death] = deaths(m);
  return h('div', { class: 'message' },
    selectable && h('input', { type: 'checkbox', value: m.seq, checked: selected, 'aria-label': `Select message ${m.seq}`, disabled: !death }),
    h('details', {},
      h('summary', {},
        muted(`#${m.seq}`), key(m.routing_key),
        death && badge(`${reason(death)} in ${death.queue}`, 'bad'), m.redelivered && badge('redelivered', 'warn'),
        m.unanswered && badge('unanswered', 'bad'),
        preview(m),
        muted(m.due_at ? `due ${time(m.due_at)}` : time(m.enqueued_at))),
      pair(h('div', { class: 'stack' }, body(m), past(vhost, m), tools), details(vhost, m))));
}
