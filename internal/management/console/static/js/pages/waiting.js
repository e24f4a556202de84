// Where messages wait for a decision, a time or an operator.
import { get, within } from '../api.js';
import { slot, update } from '../dom.js';
import { count } from '../format.js';
import { exchangeLink, queueLink } from '../links.js';
import { longTable } from '../paged.js';
import { session } from '../session.js';
import { badge, card, empty, heading, vhostColumn } from '../widgets.js';

const exchangeColumn = { title: 'Exchange', cell: (x) => exchangeLink(x.vhost, x.name) };
const counter = (title, field) => ({ title, number: true, cell: (o) => count(o[field]) });

export function waitingPage(view) {
  const content = slot();
  view.show('Waiting', heading('Waiting', 'Messages that no consumer can have yet. Open an exchange or a queue to see them and decide.'), content);
  view.poll(() => Promise.all([
    get(`${within('exchanges', session.vhost)}?holding=true&columns=vhost,name,messages_undecided,messages_unanswered,messages_delayed`),
    get(`${within('queues', session.vhost)}?trouble=held_keys&columns=vhost,name,held_keys,messages_waiting_for_key`),
  ]), ([exchanges, queues]) => update(content,
    card('Half messages', longTable(view, 'half-message exchanges', exchanges.filter((x) => x.messages_undecided != null), [
      exchangeColumn, vhostColumn, counter('Undecided', 'messages_undecided'),
      { title: 'Past their last check', number: true, cell: (x) => x.messages_unanswered ? badge(count(x.messages_unanswered), 'bad') : '0' },
    ], empty('No half-message exchanges', 'An exchange of type x-half-message keeps a message until its sender commits it.'))),
    card('Held keys', longTable(view, 'queues', queues, [
      { title: 'Queue', cell: (q) => queueLink(q.vhost, q.name) }, vhostColumn,
      counter('Held keys', 'held_keys'), counter('Waiting for key', 'messages_waiting_for_key'),
    ], empty('No key is held', 'A queue with x-message-group-hold stops a key whose message has failed.'))),
    card('Delayed messages', longTable(view, 'delayed exchanges', exchanges.filter((x) => x.messages_delayed != null), [
      exchangeColumn, vhostColumn, counter('Delayed', 'messages_delayed'),
    ], empty('No delayed exchanges', 'An exchange of type x-delayed-message routes a message after its x-delay.')))), 4000);
}
