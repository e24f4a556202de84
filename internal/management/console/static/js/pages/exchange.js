import { exchangePath, get, remove } from '../api.js';
import { bind, bindingTable, fromColumn, toColumn } from '../bindings.js';
import { chart } from '../chart.js';
import { delayed } from '../delayed.js';
import { confirm, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { count, exchangeName, rateOf } from '../format.js';
import { exchangeLink, routesURL } from '../links.js';
import { publish } from '../publish.js';
import { badge, button, card, chips, empty, facts, fieldChips, flags, heading, linkButton, padded, pair } from '../widgets.js';

export async function exchangePage(view) {
  const [vhost, name] = view.names;
  const at = exchangePath({ vhost, name });
  const first = await get(at);
  const waiting = delayed(first);
  const [above, below] = [slot(), slot()];

  const destroy = () => confirm(`Delete ${name}?`, `The exchange and its ${waiting ? 'waiting messages and ' : ''}bindings are gone for good.`, 'Delete', async () => {
    await remove(at);
    toast('good', `Deleted ${name}.`);
    location.hash = '#/exchanges';
  });

  view.show(exchangeName(name),
    heading(exchangeName(name), [h('a', { href: '#/exchanges' }, 'Exchange'), ` in vhost ${vhost}`],
      !first.internal && button('Publish', () => publish(vhost, name, '', '', waiting?.reload)),
      linkButton('Explain a route', routesURL({ vhost, exchange: name })),
      !name.startsWith('amq.') && button('Delete', destroy, 'danger')),
    above, waiting?.element, below);

  view.poll(() => get(at), (x) => update(above, pair(
    settings(x),
    x.message_stats && chart(at, 'Per second', { In: rateOf(x, 'publish_in'), Out: rateOf(x, 'publish_out') }))));
  if (name === 'amq.default') {
    update(below, card('Bindings', empty('Every queue, by its name', 'The default exchange sends a message to the queue that its routing key names.')));
    return;
  }
  view.poll(() => Promise.all([get(`${at}/bindings/source`), get(`${at}/bindings/destination`)]), ([out, into]) => update(below,
    card('Bindings', bindingTable(out, toColumn, empty('No bindings', 'Until there is one, this exchange routes nothing.')),
      button('Bind', () => bind({ vhost, source: name }))),
    into.length > 0 && card('Gets messages from', bindingTable(into, fromColumn))), 5000);
}

function settings(x) {
  const alternate = x.arguments['alternate-exchange'];
  return card('Settings', padded(facts(
    ['Type', chips(badge(x.type), x.durable && badge('durable'), flags(x))],
    ['Arguments', Object.keys(x.arguments).length > 0 && fieldChips(x.arguments)],
    ['If nothing matches', alternate && exchangeLink(x.vhost, alternate)],
    ['Delayed messages', x.messages_delayed != null && count(x.messages_delayed)],
    ['Undecided messages', x.messages_undecided != null && count(x.messages_undecided)],
    ['Past their last check', x.messages_unanswered > 0 && count(x.messages_unanswered)])));
}
