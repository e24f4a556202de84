// Who is logged in, and which vhost they are looking at.
import { get } from './api.js';

export const session = {
  user: null,
  vhosts: [],
  vhost: '', // '' is all of them
};

export const hasTag = (...tags) => tags.some((tag) => session.user.tags.includes(tag));

// The vhost for something that needs exactly one.
export const oneVHost = () => session.vhost || session.vhosts[0] || '/';

export function chooseVHost(name) {
  session.vhost = session.vhosts.includes(name) ? name : '';
  sessionStorage.setItem('vhost', session.vhost);
}

// Says so if the list has changed, and whether the chosen vhost has gone with that.
export function setVHosts(names) {
  if (JSON.stringify(names) === JSON.stringify(session.vhosts)) return;
  const chosen = session.vhost;
  session.vhosts = names;
  chooseVHost(sessionStorage.getItem('vhost'));
  dispatchEvent(new CustomEvent('vhosts', { detail: { gone: chosen !== '' && session.vhost === '' } }));
}

export const loadVHosts = async () => setVHosts((await get('status')).vhosts);
