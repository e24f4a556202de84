// Calls the HTTP API with the console's login.
import { parse } from './json.js';

export class APIError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// A template tag that escapes each name in a path: path`queues/${vhost}/${name}`.
export function path(strings, ...names) {
  if (names.some((name) => name === '.' || name === '..')) {
    // The browser would drop the segment, and so address something else.
    throw new APIError(400, 'A browser cannot address the names "." and "..". The settmq command can.');
  }
  return String.raw(strings, ...names.map(encodeURIComponent));
}

// The path of a list in one vhost, or with '' in all.
export const within = (list, vhost) => vhost ? path`${list}/${vhost}` : list;

export const queuePath = (q) => path`queues/${q.vhost}/${q.name}`;
export const exchangePath = (x) => path`exchanges/${x.vhost}/${x.name || 'amq.default'}`;

export function query(parameters) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== '');
  return given.length ? `?${new URLSearchParams(given)}` : '';
}

export async function request(method, to, body) {
  let response, text;
  try {
    response = await fetch(`api/${to}`, {
      method,
      cache: 'no-store',
      // No other site can set the first header, so it shows that the console is asking.
      headers: { 'X-Settmq-Console': '1', 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
    });
    text = await response.text();
  } catch {
    throw new APIError(0, 'The broker does not answer.');
  }
  const answer = text && response.headers.get('Content-Type')?.includes('json') ? parse(text) : null;
  if (response.ok) return answer;
  // A missing permission is a 401 too, so only whoami can say that the login is over.
  if (response.status === 401 && to === 'whoami') dispatchEvent(new Event('loggedout'));
  else if (response.status === 401 && !to.startsWith('login')) await get('whoami');
  throw new APIError(response.status, answer?.reason ?? `The broker answered with status ${response.status}.`);
}

export const get = (from) => request('GET', from);
export const put = (to, body) => request('PUT', to, body);
export const post = (to, body) => request('POST', to, body);
export const remove = (what) => request('DELETE', what);

// Gets what the broker may not have, or the user may not see.
export async function optional(from, otherwise = null) {
  try {
    return await get(from);
  } catch (error) {
    if (error.status === 401 || error.status === 404) return otherwise;
    throw error;
  }
}
