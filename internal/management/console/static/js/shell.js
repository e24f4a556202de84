// What surrounds every page: navigation, the vhost, the theme and the keys.
import { post } from './api.js';
import { contact } from './contact.js';
import { toast } from './dialog.js';
import { h, replace, svg, update } from './dom.js';
import { options } from './fields.js';
import { time } from './format.js';
import { historyURL } from './links.js';
import { chooseVHost, hasTag, session } from './session.js';
import { actions, button, muted, notice } from './widgets.js';

// Each section's address, title, key after "g", icon, and the tags of which it needs one.
const sections = [
  ['', 'Overview', 'o', 'M1.5 8h3l2-5 3 10 2-5h3'],
  ['queues', 'Queues', 'q', 'M1.5 4.5h13v7h-13zM6 4.5v7M10 4.5v7'],
  ['exchanges', 'Exchanges', 'e', 'M8 1.5 14.5 8 8 14.5 1.5 8zM6 8h4'],
  ['routes', 'Routes', 'r', 'M1.5 8H5c3 0 2-4.5 5-4.5h4.5M5 8c3 0 2 4.5 5 4.5h4.5M12.5 1.5l2 2-2 2M12.5 10.5l2 2-2 2'],
  ['unroutable', 'Unroutable', 'n', 'M1.5 8h5M9.5 5.5l5 5M14.5 5.5l-5 5'],
  ['waiting', 'Waiting', 'w', 'M4 1.5h8c0 4.5-4 4.5-4 6.5s4 2 4 6.5H4c0-4.5 4-4.5 4-6.5S4 6 4 1.5'],
  ['history', 'History', 'h', 'M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13M8 4.5V8l2.5 1.5'],
  ['connections', 'Connections', 'c', 'M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5'],
  ['mqtt', 'MQTT', 'm', 'M2.5 13.5h.01M2.5 8a5.5 5.5 0 0 1 5.5 5.5M2.5 2.5a11 11 0 0 1 11 11'],
  ['shovels', 'Shovels', 's', 'M2 5h12l-3-3M14 11H2l3 3', ['administrator', 'monitoring', 'policymaker']],
  ['policies', 'Policies', 'p', 'M2 4.5h12M2 11.5h12M6 2.5v4M10 9.5v4', ['administrator', 'policymaker']],
  ['users', 'Users', 'u', 'M8 2a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 8 2M2.5 14c.5-5 10.5-5 11 0', ['administrator']],
  ['vhosts', 'Vhosts', 'v', 'M8 2l6.5 3.5L8 9 1.5 5.5zM1.5 10 8 13.5 14.5 10', ['administrator']],
  ['definitions', 'Definitions', 'd', 'M3.5 1.5h6l3 3v10h-9zM6 8h4M6 11h4', ['administrator']],
  ['cluster', 'Cluster', 'l', 'M6 1.5h4v4H6zM1.5 10.5h4v4h-4zM10.5 10.5h4v4h-4zM8 5.5V8M3.5 10.5V8h9v2.5', ['administrator', 'monitoring']],
];

const allowed = ([, , , , tags]) => !tags || hasTag(...tags);

export const brand = (tag) => h(tag, { class: 'brand' }, h('img', { src: 'icon.svg', alt: '', width: 30, height: 30 }), 'settmq');

export function applyTheme(theme = localStorage.getItem('theme') ?? 'auto') {
  localStorage.setItem('theme', theme);
  document.documentElement.dataset.theme = theme;
}

async function logOut() {
  try {
    const issuer = await post('logout');
    if (issuer) location.assign(issuer.url);
    else location.reload(); // so that nothing of this login stays in memory
  } catch (error) {
    toast('bad', `You are still logged in. ${error.message}`);
  }
}

const banners = () => contact.lost
  ? notice('bad', h('strong', {}, `No figures since ${time(contact.last)}. `), contact.lost, ' Trying again.')
  : contact.alarms.map((a) => notice('bad', h('strong', {}, `Publishers are blocked by the ${a.source} alarm: `), a.reason));

function messageFinder() {
  const box = h('input', { 'aria-label': 'Find a message', placeholder: 'Find a message', autocomplete: 'off', autocapitalize: 'off', required: true });
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = historyURL({ key: box.value });
    box.value = '';
  };
  return h('form', { role: 'search', onsubmit }, box);
}

export function shell(onVHost) {
  const main = h('main');
  const trouble = h('div', { class: 'banners', role: 'status' });
  const vhosts = h('select', { 'aria-label': 'Vhost', onchange: () => { chooseVHost(vhosts.value); onVHost(); } });
  const theme = h('select', { 'aria-label': 'Theme', onchange: () => applyTheme(theme.value) },
    options(['auto', 'light', 'dark'], document.documentElement.dataset.theme, (name) => `Theme: ${name}`));
  const nav = h('nav', {}, sections.filter(allowed).map(([name, title, key, icon]) =>
    h('a', { href: `#/${name}`, title: `g then ${key}` }, svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: icon })), title)));
  const menu = button('Menu', () => { menu.ariaExpanded = menu.ariaExpanded !== 'true'; });
  nav.onclick = () => { menu.ariaExpanded = false; };
  replace(document.body,
    button('Skip to the page', () => main.querySelector('h1')?.focus(), 'skip'),
    h('div', { class: 'shell' },
      h('aside', { class: 'sidebar' }, h('div', {}, h('div', { class: 'bar' }, brand('div'), menu),
        h('div', { class: 'menu' }, vhosts, messageFinder(), nav, h('footer', {}, theme, actions(muted(session.user.name), button('Log out', logOut)))))),
      h('div', {}, trouble, main)),
    h('div', { class: 'toasts', role: 'status' }));
  return {
    main,
    showContact: () => update(trouble, banners()),
    showVHosts() {
      replace(vhosts, options(['', ...session.vhosts], session.vhost, (name) => name ? `Vhost ${name}` : 'All vhosts'));
      update(menu, 'Menu', session.vhost && ` · vhost ${session.vhost}`);
    },
    mark(section) {
      menu.ariaExpanded = false;
      for (const link of nav.children) link.ariaCurrent = link.hash === `#/${section}` ? 'page' : null;
    },
  };
}

// "/" goes to the search box, and "g" with a section's key to that section.
export function listenToKeys() {
  let previous;
  addEventListener('keydown', (event) => {
    if (!session.user || event.ctrlKey || event.metaKey || event.altKey || event.target.closest('input, textarea, select, dialog')) return;
    const search = event.key === '/' && document.querySelector('[type=search]');
    const section = previous === 'g' && sections.filter(allowed).find(([, , key]) => key === event.key);
    previous = event.key;
    if (section) location.hash = `#/${section[0]}`;
    if (search) {
      event.preventDefault();
      search.focus();
    }
  });
}
