// A queue's ready messages, and the replay of those that are dead letters.
import { post, queuePath } from './api.js';
import { messageBrowser } from './browser.js';
import { ask, toast } from './dialog.js';
import { h, slot, update } from './dom.js';
import { input, searchBox, select } from './fields.js';
import { plural } from './format.js';
import { deaths, message } from './message.js';
import { button, card, empty } from './widgets.js';

function report({ replayed, queues, skipped, skipped_count: skippedCount }) {
  const where = Object.entries(queues ?? {}).map(([name, n]) => `${n} to ${name}`).join(', ');
  toast(skippedCount || !replayed ? 'warn' : 'good', replayed ? `Replayed ${plural(replayed, 'message')}: ${where}.` : 'No message was replayed.',
    skippedCount > 0 && ` Skipped ${skippedCount}; #${skipped[0].seq}: ${skipped[0].reason}.`);
}

export function peek(q) {
  const tools = slot();
  // The ticks of all pages. They name messages only within the queue's generation.
  const ticked = new Set();
  let generation;
  let replayable = false;
  let wanted = '';

  const replay = (title, fields, request) => ask({
    title,
    verb: 'Replay',
    fields: [h('p', {}, `Each leaves ${q.name} in vhost ${q.vhost} and joins the queue where it last died, in one step.`), fields],
    async submit(form) {
      report(await post(`${queuePath(q)}/replay`, request(form)));
      ticked.clear();
      await browser.reload();
    },
  });
  const replayAll = () => replay('Replay all dead letters', [
    select('reason', 'That died for', ['', 'rejected', 'expired', 'maxlen', 'delivery_limit'], '', (r) => r || 'any reason'),
    input('queue', 'That died in', { placeholder: 'any queue' }),
  ], (form) => ({ all: true, reason: form.reason || undefined, queue: form.queue || undefined }));
  function replayTicked() {
    const request = { seqs: [...ticked], generation };
    replay(`Replay ${plural(ticked.size, 'message')}`, null, () => request);
  }

  const showTools = () => update(tools, (replayable || ticked.size > 0) && [
    h('button', { disabled: !ticked.size, onclick: replayTicked }, ticked.size ? `Replay ${ticked.size} selected` : 'Replay selected'),
    !wanted && button('Replay all', replayAll, 'primary'),
  ]);

  const browser = messageBrowser(`${queuePath(q)}/messages`, (messages, page) => {
    if (page.generation !== generation && ticked.size) {
      ticked.clear();
      toast('warn', 'The queue was declared anew or the broker restarted, so no message is selected any more.');
    }
    generation = page.generation;
    replayable = q.type !== 'stream' && messages.some((m) => deaths(m).length);
    showTools();
    if (messages.length) return messages.map((m) => message(q.vhost, m, { selectable: replayable, selected: ticked.has(m.seq) }));
    return empty(wanted ? `No ready message has the id “${wanted}”` : 'No ready messages', 'Messages that are unacknowledged or wait for a retry are not shown here.');
  }, () => ({ key: wanted }));
  browser.element.onchange = ({ target }) => {
    ticked[target.checked ? 'add' : 'delete'](Number(target.value));
    showTools();
  };

  const search = searchBox('Find a message by its id', '', (key) => {
    wanted = key;
    browser.reload();
  });
  return { ...browser, element: card('Messages', browser.element, search, button('Refresh', browser.reload), tools) };
}
