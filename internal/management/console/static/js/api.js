// Calls the HTTP API with the console's login.
import { parse } from './json.js';
import { inPlainWords } from './reasons.js';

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

// A read that takes longer is given up. A change never is, since it may yet be carried out.
const readMs = 25_000;

let clockAheadMs = 0;

// The time by the broker's clock, to about a second.
export const brokerNow = () => Date.now() + clockAheadMs;

// Returns the text of a successful answer, or null if it has no JSON.
async function send(method, to, body) {
  let response, content;
  try {
    response = await fetch(`api/${to}`, {
      method,
      body,
      cache: 'no-store',
      // No other site can set the first header, so it shows that the console is asking.
      headers: { 'X-Settmq-Console': '1', 'Content-Type': 'application/json' },
      signal: method === 'GET' ? AbortSignal.timeout(readMs) : null,
    });
    content = await response.text();
  } catch {
    throw new APIError(0, `The broker does not answer.${method === 'GET' ? '' : ' It may have carried out the request all the same.'}`);
  }
  const ahead = Date.parse(response.headers.get('Date')) + 500 - Date.now();
  if (Math.abs(ahead - clockAheadMs) > 2000) clockAheadMs = ahead;
  const json = content !== '' && response.headers.get('Content-Type')?.includes('json');
  if (response.ok) return json ? content : null;
  // A missing permission is a 401 too, so only whoami can say that the login is over.
  if (response.status === 401 && to === 'whoami') {
    dispatchEvent(new Event('loggedout'));
    throw new APIError(401, 'Your login had ended, so nothing was done. Try again.');
  }
  if (response.status === 401 && !to.startsWith('login')) await get('whoami');
  throw new APIError(response.status, inPlainWords((json ? parse(content).reason : null) ?? `The broker, or a proxy before it, answered with status ${response.status}.`));
}

const request = async (method, to, body) => parse(await send(method, to, JSON.stringify(body)) ?? 'null');

// These pass a file on as it is written.
export const getFile = async (from) => new Blob([await send('GET', from)], { type: 'application/json' });
export const postFile = async (to, file) => parse(await send('POST', to, file) ?? 'null');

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

// A put would replace what is there, or pass for having made it.
export async function refuseExisting(at, name) {
  if (await optional(at)) throw new Error(`${name} exists already.`);
}
