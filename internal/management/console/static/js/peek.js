// A queue's ready messages, and the replay of those that are dead letters.
import { post, queuePath } from './api.js';
import { messageBrowser } from './browser.js';
import { ask, input, select, toast } from './dialog.js';
import { h, slot, update } from './dom.js';
import { plural } from './format.js';
import { deaths, message } from './message.js';
import { button, card, empty, muted } from './widgets.js';

function report({ replayed, queues, skipped, skipped_count: skippedCount }) {
  const where = Object.entries(queues ?? {}).map(([name, n]) => `${n} to ${name}`).join(', ');
  toast(skippedCount ? 'warn' : 'good', `Replayed ${plural(replayed, 'message')}`, where && `: ${where}`, '.',
    skippedCount > 0 && ` Skipped ${skippedCount}; #${skipped[0].seq}: ${skipped[0].reason}.`);
}

export function peek(q) {
  const tools = slot();
  const selected = () => [...browser.element.querySelectorAll(':checked')].map((box) => Number(box.value));

  const replay = (title, fields, request) => ask({
    title,
    verb: 'Replay',
    fields: [h('p', {}, 'Each leaves this queue and joins the one where it last died, in one step.'), fields],
    async submit(form) {
      report(await post(`${queuePath(q)}/replay`, request(form)));
      await browser.reload();
    },
  });
  const replayAll = () => replay('Replay all dead letters', [
    select('reason', 'That died for', ['', 'rejected', 'expired', 'maxlen', 'delivery_limit'], '', (r) => r || 'any reason'),
    input('queue', 'That died in', { placeholder: 'any queue' }),
  ], (form) => ({ all: true, reason: form.reason || undefined, queue: form.queue || undefined }));
  const replaySelected = () => replay(`Replay ${plural(selected().length, 'message')}`, null, () => ({ seqs: selected() }));

  const showTools = (chosen) => update(tools,
    h('button', { disabled: !chosen, onclick: replaySelected }, 'Replay selected'), button('Replay all', replayAll, 'primary'));

  const browser = messageBrowser(`${queuePath(q)}/messages`, (messages) => {
    const selectable = q.type !== 'stream' && messages.some((m) => deaths(m).length);
    if (selectable) showTools(0);
    else update(tools);
    return messages.length
      ? messages.map((m) => message(q.vhost, m, { selectable }))
      : empty('No ready messages', 'Messages that a consumer holds unacknowledged are not shown here.');
  });
  browser.element.onchange = () => showTools(selected().length);

  return {
    reload: browser.reload,
    element: card('Messages', browser.element, muted('Looking changes nothing'), button('Refresh', browser.reload), tools),
  };
}
