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

export async function loadVHosts() {
  session.vhosts = (await get('vhosts?columns=name')).map((v) => v.name);
  chooseVHost(sessionStorage.getItem('vhost'));
  dispatchEvent(new Event('vhosts'));
}
