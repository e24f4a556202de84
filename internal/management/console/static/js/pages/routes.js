// The graph of a vhost, and the form that lights up a message's path on it.
import { exchangePath, get, path, post } from '../api.js';
import { h, slot, update } from '../dom.js';
import { input, lines, searchBox, select, values, vhostField } from '../fields.js';
import { count, exchangeName } from '../format.js';
import { drawGraph } from '../graph/draw.js';
import { buildGraph, choose, lightUp } from '../graph/model.js';
import { story } from '../graph/story.js';
import { parseFields } from '../json.js';
import { routesURL } from '../links.js';
import { publish } from '../publish.js';
import { oneVHost } from '../session.js';
import { actions, button, empty, heading, notice, padded } from '../widgets.js';

const queueFields = 'name,type,messages,consumers,arguments,effective_policy_definition';

export async function routesPage(view) {
  const state = view.parameters;
  const vhost = state.vhost ?? oneVHost();
  const exchanges = await get(path`exchanges/${vhost}`);
  const [answer, picture] = [slot(), slot()];
  let topology, explanation;

  function draw() {
    const graph = buildGraph(topology);
    if (explanation?.steps) lightUp(graph, explanation);
    const part = choose(graph, state.search ?? '');
    update(answer, explanation && padded(explanation.steps ? story(vhost, explanation) : notice('bad', explanation.message)));
    update(picture,
      part.nodes.length ? h('div', { class: 'canvas' }, drawGraph(vhost, part, picture.parentNode.clientWidth))
        : state.search ? empty(`Nothing matches “${state.search}”`) : empty('Nothing to draw yet', 'Exchanges, queues and the bindings between them show here.'),
      part.leftOut > 0 && h('p', { class: 'pager' }, `${count(part.leftOut)} more are not drawn. Search to see another part.`));
  }

  // A refused question is an answer to show, and no reason to hide the graph.
  async function explain() {
    if (!state.exchange) return null;
    try {
      return await post(`${exchangePath({ vhost, name: state.exchange })}/explain`, { routing_key: state.key ?? '', headers: parseFields(state.headers ?? '') });
    } catch (error) {
      return error.status === 404 ? new Error(`There is no exchange ${state.exchange} in this vhost.`) : error;
    }
  }

  const form = question(vhost, exchanges, state, (asked) => {
    view.remember(asked);
    view.refresh();
  });
  const search = searchBox('Focus on a queue or exchange', state.search, (text) => {
    view.remember({ search: text });
    if (topology) draw();
  });
  view.show('Routes',
    heading('Routes', 'Where would a message go? Explaining publishes nothing.'),
    h('section', { class: 'card' }, form, h('div', { class: 'answer', role: 'status' }, answer)),
    h('section', { class: 'card' }, h('header', {}, h('h2', {}, `Vhost ${vhost}`), search), picture));

  view.poll(() => Promise.all([
    get(path`exchanges/${vhost}`), get(path`queues/${vhost}` + `?columns=${queueFields}`), get(path`bindings/${vhost}`),
    explain(),
  ]), ([exchanges, queues, bindings, explained]) => {
    const changed = JSON.stringify(explained) !== JSON.stringify(explanation);
    topology = { exchanges, queues, bindings };
    explanation = explained;
    draw();
    if (changed) picture.querySelector('.canvas')?.scrollTo(0, 0);
  }, 10_000);
}

function question(vhost, exchanges, state, onAsk) {
  const own = exchanges.map((x) => x.name || 'amq.default').sort((a, b) => a.startsWith('amq.') - b.startsWith('amq.'));
  const names = state.exchange && !own.includes(state.exchange) ? [state.exchange, ...own] : own;
  const form = h('form', { class: 'explain padded' },
    vhostField(vhost),
    select('exchange', 'Exchange', names, state.exchange, exchangeName),
    input('key', 'Routing key', { value: state.key }),
    lines('headers', 'Headers', { value: state.headers, rows: Math.min(state.headers?.split('\n').length ?? 1, 3), placeholder: 'name=value' }),
    actions(h('button', { class: 'primary' }, 'Explain'), button('Publish', () => {
      const m = values(form);
      publish(vhost, m.exchange, m.key, m.headers);
    })));
  form.onchange = ({ target }) => {
    if (target.name === 'vhost') location.hash = routesURL({ vhost: target.value });
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    onAsk(values(form));
  };
  return form;
}
