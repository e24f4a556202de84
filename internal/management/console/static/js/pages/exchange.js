import { exchangePath, get, optional, remove } from '../api.js';
import { bind, bindingTable, fromColumn, toColumn } from '../bindings.js';
import { charts, rateChart } from '../chart.js';
import { delayed } from '../delayed.js';
import { confirm, reporting, toast } from '../dialog.js';
import { h, slot, update } from '../dom.js';
import { count, exchangeName } from '../format.js';
import { alternateExchange } from '../graph/model.js';
import { exchangeLink, routesURL } from '../links.js';
import { publish } from '../publish.js';
import { badge, button, card, chips, empty, facts, fieldChips, flags, heading, linkButton, padded, pair, visible } from '../widgets.js';

export async function exchangePage(view) {
  const [vhost, name] = view.names;
  const at = exchangePath({ vhost, name });
  const first = await get(at);
  const waiting = delayed(first);
  const [above, below] = [slot(), slot()];
  const history = charts(view, at, [rateChart({ In: ['publish_in'], Out: ['publish_out'] }, 'From clients, per second')]);

  view.show(exchangeName(name),
    heading(visible(exchangeName(name)), [h('a', { href: '#/exchanges' }, 'Exchange'), ` in vhost ${vhost}`],
      history.choice,
      !first.internal && button('Publish', () => publish(vhost, name, '', '', waiting?.reload)),
      linkButton('Explain a route', routesURL({ vhost, exchange: name })),
      !name.startsWith('amq.') && button('Delete', reporting(() => destroy(at)), 'danger')),
    pair(above, history.element), waiting?.element, below);

  view.poll(async () => {
    const x = await get(at);
    const alternate = alternateExchange(x);
    waiting?.follow(x.messages_delayed ?? x.messages_undecided);
    return [x, alternate != null && !/^\.\.?$/.test(alternate) && !await optional(`${exchangePath({ vhost, name: alternate })}?columns=name`)];
  }, ([x, alternateMissing]) => update(above, settings(x, alternateMissing)));
  if (name === 'amq.default') {
    update(below, card('Bindings', empty('Every queue, by its name', 'The default exchange sends a message to the queue that its routing key names.')));
    return;
  }
  view.poll(() => Promise.all([get(`${at}/bindings/source`), get(`${at}/bindings/destination`)]), ([out, into]) => update(below,
    card('Bindings', bindingTable(view, 'bindings', out, toColumn, empty('No bindings', 'Until there is one, this exchange routes nothing.')),
      button('Bind', () => bind({ vhost, source: name }))),
    into.length > 0 && card('Gets messages from', bindingTable(view, 'sources', into, fromColumn))), 5000);
}

const waitingFacts = (x) => [
  ['Delayed messages', x.messages_delayed != null && count(x.messages_delayed)],
  ['Undecided messages', x.messages_undecided != null && count(x.messages_undecided)],
  ['Past their last check', x.messages_unanswered > 0 && count(x.messages_unanswered)],
];

async function destroy(at) {
  const [x, ...ends] = await Promise.all([get(at), ...['source', 'destination'].map((end) => get(`${at}/bindings/${end}?page=1&page_size=1`))]);
  confirm(`Delete ${visible(x.name)}?`, h('div', { class: 'stack' },
    h('p', {}, 'The exchange is gone for good, with its bindings and any messages that wait in it.'),
    facts(['Vhost', x.vhost], ['Bindings', count(ends[0].total_count + ends[1].total_count)], ...waitingFacts(x))), 'Delete', async () => {
    await remove(at);
    toast('good', `Deleted ${x.name}.`);
    location.hash = '#/exchanges';
  });
}

function settings(x, alternateMissing) {
  const alternate = alternateExchange(x);
  const some = (fields) => Object.keys(fields ?? {}).length > 0 && fieldChips(fields);
  return card('Settings', padded(facts(
    ['Type', chips(badge(x.type), x.durable && badge('durable'), flags(x))],
    ['Arguments', some(x.arguments)],
    ['From its policy', some(x.effective_policy_definition)],
    ['If nothing matches', alternate != null && [exchangeLink(x.vhost, alternate), ' ', alternateMissing && badge('no such exchange', 'bad')]],
    ...waitingFacts(x))));
}
