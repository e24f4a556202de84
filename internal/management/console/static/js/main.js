// Starts the console, and opens the page that the address names.
import { APIError, get } from './api.js';
import { connectionPage, connectionsPage } from './pages/connections.js';
import { exchangePage } from './pages/exchange.js';
import { exchangesPage } from './pages/exchanges.js';
import { loginPage } from './pages/login.js';
import { overviewPage } from './pages/overview.js';
import { policiesPage } from './pages/policies.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { routesPage } from './pages/routes.js';
import { unroutablePage } from './pages/unroutable.js';
import { usersPage } from './pages/users.js';
import { loadVHosts, session } from './session.js';
import { applyTheme, listenToKeys, shell } from './shell.js';
import { finishSignIn } from './signin.js';
import { View } from './view.js';

// Each "*" is a name that the page finds in view.names.
const pages = new Map([
  ['', overviewPage],
  ['queues', queuesPage], ['queues/*/*', queuePage],
  ['exchanges', exchangesPage], ['exchanges/*/*', exchangePage],
  ['routes', routesPage], ['unroutable', unroutablePage],
  ['connections', connectionsPage], ['connections/*', connectionPage],
  ['policies', policiesPage], ['users', usersPage],
]);

let frame, view;

async function open() {
  if (!session.user) return;
  const [address, search] = location.hash.slice(2).split('?');
  const [section, ...names] = address.split('/');
  view?.leave();
  document.querySelector('dialog')?.close();
  frame.mark(section);
  scrollTo(0, 0);
  const opened = view = new View(frame.main, [], Object.fromEntries(new URLSearchParams(search)));
  try {
    opened.names = names.map(decodeURIComponent);
    const page = pages.get(section + '/*'.repeat(names.length));
    if (!page || names.includes('')) throw new APIError(404);
    await page(opened);
  } catch (error) {
    opened.fail(error, open);
  }
}

async function enter(user) {
  await loadVHosts();
  session.user = user;
  frame = shell(() => {
    view.remember({ page: null, vhost: null });
    open();
  });
  frame.showVHosts();
  await open();
}

applyTheme();
listenToKeys();
addEventListener('hashchange', open);
addEventListener('vhosts', () => frame?.showVHosts());
addEventListener('changed', () => view?.refresh());
document.addEventListener('visibilitychange', () => document.hidden || view?.refresh());
addEventListener('loggedout', () => {
  if (!session.user) return;
  session.user = null;
  view?.leave();
  loginPage(enter, 'Your login has ended.');
});

finishSignIn().then(
  () => get('whoami').then(enter).catch((error) => loginPage(enter, error.status !== 401 && error.message)),
  (error) => loginPage(enter, error.message));
