// An explained route in words.
import { h } from '../dom.js';
import { plural } from '../format.js';
import { destinationLink, exchangeLink, queueLink } from '../links.js';
import { key, muted, notice } from '../widgets.js';
import { bindingLabel } from './model.js';

function some(items, show) {
  const most = 12;
  return [items.slice(0, most).map((item, i) => [i > 0 && ', ', show(item)]), items.length > most && ` and ${items.length - most} more`];
}

function outcome(vhost, step) {
  if (step.exchange === '' || step.exchange === 'amq.default') return 'looks for the queue that the key names.';
  if (step.matched?.length) {
    return ['sends it to ', some(step.matched, (b) => [destinationLink(b), bindingLabel(b) !== '' && step.type !== 'fanout' && [' by ', key(bindingLabel(b))]]), '.'];
  }
  if (step.alternate == null) return 'has no binding that matches, and no alternate exchange.';
  return ['has no binding that matches, so it tries its alternate exchange ', exchangeLink(vhost, step.alternate), step.alternate_missing && ', which does not exist', '.'];
}

const refusals = (step) => step.refused?.length > 0 &&
  [' A selector keeps it from ', some(step.refused, (b) => [destinationLink(b), ': ', key(b.selector)]), '.'];

export const story = (vhost, { routed, queues, reason, steps, delayed_by: delayedBy = [] }) => [
  ...(routed ? [] : [notice('bad', h('strong', {}, 'It reaches no queue: '), reason)]),
  ...(queues?.length ? [notice('good', h('strong', {}, `It reaches ${plural(queues.length, 'queue')}: `), some(queues, (name) => queueLink(vhost, name)))] : []),
  ...(delayedBy.length ? [notice('good', h('strong', {}, 'It is delayed: '), reason)] : []),
  h('ol', { class: 'steps' }, steps.map((step) => h('li', {}, exchangeLink(vhost, step.exchange), muted(` (${step.type}) `),
    delayedBy.includes(step.exchange) ? `keeps it until it is ${step.type === 'x-half-message' ? 'decided' : 'due'}.` : outcome(vhost, step), refusals(step)))),
];
