// Whether the broker answers, and what every page has to know of it: its alarms and its vhosts.
import { get } from './api.js';
import { session, setVHosts } from './session.js';

const everyMs = 2000;
// An answer that takes longer than this counts as none, until it comes.
const lateMs = 4000;

export const contact = {
  lost: null, // why the broker gives no figures
  last: null, // when it last did
  alarms: [],
};

let timer, asking;

function note(changes) {
  const before = JSON.stringify([contact.lost, contact.alarms]);
  Object.assign(contact, changes);
  if (JSON.stringify([contact.lost, contact.alarms]) !== before) dispatchEvent(new Event('contact'));
}

// Asks now, and then every so often while somebody is logged in and looks.
export async function keepContact() {
  clearTimeout(timer);
  if (asking || !session.user || document.hidden) return;
  asking = true;
  const late = setTimeout(() => note({ lost: 'The broker does not answer.' }), lateMs);
  try {
    const { alarms, vhosts } = await get('status');
    note({ lost: null, last: Date.now(), alarms });
    setVHosts(vhosts);
  } catch (error) {
    note({ lost: error.status === 401 ? null : error.message });
  }
  clearTimeout(late);
  asking = false;
  timer = setTimeout(keepContact, everyMs);
}
