// The keys that a queue holds for their dead letters.
import { post, queuePath } from './api.js';
import { confirm, toast } from './dialog.js';
import { count, plural, relative } from './format.js';
import { historyLink } from './links.js';
import { longTable } from './paged.js';
import { badge, button, buttonsColumn, card, empty, key } from './widgets.js';

// keys is null for a user who may not read the queue.
export function heldKeysCard(view, q, keys) {
  const release = (title, choice) => confirm(title,
    `The messages that wait in ${q.name}, in vhost ${q.vhost}, go on without the one that failed. To keep their order, replay its dead letter instead.`,
    'Release', async () => {
      const { released } = await post(`${queuePath(q)}/held-keys/release`, choice);
      toast(released ? 'good' : 'warn', released ? `Released ${plural(released, 'key')}.` : 'No key was held any more.');
    });
  return card('Held keys', longTable(view, 'keys', keys ?? [], [
    { title: 'Key', cell: (k) => key(k.key) },
    { title: 'Failed message', cell: (k) => k.message_id && historyLink(q.vhost, k.message_id) },
    { title: 'Reason', cell: (k) => badge(k.reason, 'bad') },
    { title: 'Since', number: true, cell: (k) => relative(k.since) },
    buttonsColumn((k) => button('Release', () => release(`Release the key ${k.key}?`, { id: k.id }), 'danger')),
  ], empty(keys ? 'None' : `${count(q.held_keys)} are held, which you may not read`)),
  keys?.length > 1 && button('Release all', () => release(`Release all ${count(keys.length)} keys?`, { all: true }), 'danger'));
}
