// What a change of policies would do, in words.
import { h } from './dom.js';
import { count, plural } from './format.js';
import { badge, chips, muted, notice, table, visible } from './widgets.js';

const losses = (q) => chips(
  q.excess > 0 && badge(`${q.estimated ? 'about ' : ''}${count(q.excess)} ${q.dead_letters ? 'dead-lettered' : 'dropped'}`, 'bad'),
  q.aged && badge('old messages dropped', 'bad'), q.expires && badge('deleted if left unused', 'bad'));

const more = (shown, total) => total > shown.length && muted(` and ${count(total - shown.length)} more`);

export function preview(p, deleting) {
  const objects = [p.queue_count > 0 && plural(p.queue_count, 'queue'), p.exchange_count > 0 && plural(p.exchange_count, 'exchange')].filter(Boolean);
  return h('div', { class: 'stack findings' },
    p.excess > 0 && notice('bad', h('strong', {}, `${plural(p.excess, 'message')} would be pushed out at once.`)),
    !p.excess && p.harmed_count > 0 && notice('bad', h('strong', {}, `${plural(p.harmed_count, 'queue')} could lose messages.`)),
    objects.length ? h('p', {}, `This changes ${objects.join(' and ')}.`, !p.harmed_count && ' No message that is there now is dropped.')
      : notice('warn', deleting ? 'It applies to nothing at present.' : 'It would apply to nothing at present.'),
    p.overruled_count > 0 && notice('warn', `It also matches ${plural(p.overruled_count, 'queue')} where another policy comes first.`),
    table(p.queues, [
      { title: 'Queue', cell: (q) => visible(q.name) },
      { title: 'Policy afterwards', cell: (q) => q.policy ?? muted('none') },
      { title: 'Ready', number: true, cell: (q) => count(q.messages_ready) },
      { title: 'Loss', when: () => p.harmed_count, cell: losses },
    ]),
    more(p.queues, p.queue_count),
    p.exchange_count > 0 && h('p', {}, `Exchanges: ${p.exchanges.join(', ')}`, more(p.exchanges, p.exchange_count)),
    // A second press of Enter is no sign that the preview was read.
    p.harmed_count > 0 && h('label', { class: 'check' }, h('input', { type: 'checkbox', required: true }), 'I accept this loss'));
}
