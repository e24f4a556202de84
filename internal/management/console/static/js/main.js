// Starts the console, and opens the page that the address names.
import { APIError, get } from './api.js';
import { contact, keepContact } from './contact.js';
import { toast } from './dialog.js';
import { refreshVHostLists } from './fields.js';
import { clusterPage } from './pages/cluster.js';
import { connectionPage, connectionsPage } from './pages/connections.js';
import { definitionsPage } from './pages/definitions.js';
import { exchangePage } from './pages/exchange.js';
import { exchangesPage } from './pages/exchanges.js';
import { historyPage } from './pages/history.js';
import { loginPage } from './pages/login.js';
import { mqttPage } from './pages/mqtt.js';
import { overviewPage } from './pages/overview.js';
import { policiesPage } from './pages/policies.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { routesPage } from './pages/routes.js';
import { shovelsPage } from './pages/shovels.js';
import { unroutablePage } from './pages/unroutable.js';
import { usersPage } from './pages/users.js';
import { vhostsPage } from './pages/vhosts.js';
import { waitingPage } from './pages/waiting.js';
import { chooseVHost, loadVHosts, session } from './session.js';
import { applyTheme, listenToKeys, shell } from './shell.js';
import { finishSignIn } from './signin.js';
import { View } from './view.js';

// Each "*" is a name that the page finds in view.names.
const pages = new Map([
  ['', overviewPage],
  ['queues', queuesPage], ['queues/*/*', queuePage],
  ['exchanges', exchangesPage], ['exchanges/*/*', exchangePage],
  ['routes', routesPage], ['unroutable', unroutablePage], ['waiting', waitingPage], ['history', historyPage],
  ['connections', connectionsPage], ['connections/*', connectionPage],
  ['mqtt', mqttPage], ['shovels', shovelsPage],
  ['policies', policiesPage], ['users', usersPage], ['vhosts', vhostsPage], ['definitions', definitionsPage], ['cluster', clusterPage],
]);

let frame, view;
// What was on the screen when the login ended, for the same user to go on with.
let interrupted;

// The sidebar never names another vhost than the page does.
function followVHost(name) {
  if (session.vhost && session.vhosts.includes(name)) chooseVHost(name);
  frame.showVHosts();
}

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
    followVHost(names.length === 2 ? opened.names[0] : opened.parameters.vhost);
    await page(opened);
  } catch (error) {
    opened.fail(error, open);
  }
}

function changeVHost() {
  view.remember({ page: null, vhost: null });
  if (view.names.length) location.hash = location.hash.split('/', 2).join('/');
  else open();
}

function resume({ screen, title }) {
  document.title = title;
  document.body.replaceChildren(...screen);
  const dialog = document.querySelector('dialog');
  dialog?.removeAttribute('open'); // leaving the document has made it an ordinary element
  dialog?.showModal();
  view.resume();
}

async function enter(user) {
  await loadVHosts();
  const before = interrupted;
  [session.user, interrupted, contact.last] = [user, null, Date.now()];
  keepContact();
  if (before?.place === JSON.stringify([user, location.hash])) return resume(before);
  frame = shell(changeVHost);
  frame.showContact();
  frame.showVHosts();
  await open();
}

applyTheme();
listenToKeys();
addEventListener('hashchange', open);
addEventListener('vhosts', ({ detail }) => {
  if (!session.user) return;
  frame.showVHosts();
  refreshVHostLists();
  if (!detail.gone) return;
  toast('warn', 'The vhost that was chosen is gone, or no longer open to you.');
  changeVHost();
});
addEventListener('contact', () => {
  frame.showContact();
  if (view.failed && !contact.lost) open();
  else view.redraw();
});
addEventListener('changed', () => view?.refresh());
document.addEventListener('visibilitychange', () => {
  keepContact();
  if (!document.hidden) view?.refresh();
});
addEventListener('loggedout', () => {
  if (!session.user) return;
  const place = view?.shown && JSON.stringify([session.user, location.hash]);
  interrupted = { place, screen: [...document.body.children], title: document.title };
  session.user = null;
  view?.leave();
  loginPage(enter, 'Your login has ended.');
});

finishSignIn().then(
  () => get('whoami').then(enter).catch((error) => loginPage(enter, error.status !== 401 && error.message)),
  (error) => loginPage(enter, error.message));
