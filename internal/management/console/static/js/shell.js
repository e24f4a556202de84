// What surrounds every page: navigation, the vhost, the theme and the keys.
import { post } from './api.js';
import { options, toast } from './dialog.js';
import { h, replace, svg } from './dom.js';
import { chooseVHost, hasTag, session } from './session.js';
import { actions, button, muted } from './widgets.js';

// Each section's address, title, key after "g", and icon.
const sections = [
  ['', 'Overview', 'o', 'M1.5 8h3l2-5 3 10 2-5h3'],
  ['queues', 'Queues', 'q', 'M1.5 4.5h13v7h-13zM6 4.5v7M10 4.5v7'],
  ['exchanges', 'Exchanges', 'e', 'M8 1.5 14.5 8 8 14.5 1.5 8zM6 8h4'],
  ['routes', 'Routes', 'r', 'M1.5 8H5c3 0 2-4.5 5-4.5h4.5M5 8c3 0 2 4.5 5 4.5h4.5M12.5 1.5l2 2-2 2M12.5 10.5l2 2-2 2'],
  ['unroutable', 'Unroutable', 'n', 'M1.5 8h5M9.5 5.5l5 5M14.5 5.5l-5 5'],
  ['connections', 'Connections', 'c', 'M6 1.5v3M10 1.5v3M4 4.5h8V7a4 4 0 0 1-8 0zM8 11v3.5'],
  ['policies', 'Policies', 'p', 'M2 4.5h12M2 11.5h12M6 2.5v4M10 9.5v4'],
  ['users', 'Users', 'u', 'M8 2a2.75 2.75 0 1 0 0 5.5A2.75 2.75 0 0 0 8 2M2.5 14c.5-5 10.5-5 11 0'],
];

const allowed = ([name]) => ({ users: hasTag('administrator'), policies: hasTag('administrator', 'policymaker') })[name] ?? true;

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

export function shell(onVHost) {
  const main = h('main');
  const vhosts = h('select', { 'aria-label': 'Vhost', onchange: () => { chooseVHost(vhosts.value); onVHost(); } });
  const theme = h('select', { 'aria-label': 'Theme', onchange: () => applyTheme(theme.value) },
    options(['auto', 'light', 'dark'], document.documentElement.dataset.theme, (name) => `Theme: ${name}`));
  const nav = h('nav', {}, sections.filter(allowed).map(([name, title, key, icon]) =>
    h('a', { href: `#/${name}`, title: `g then ${key}` }, svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: icon })), title)));
  replace(document.body,
    button('Skip to the page', () => main.querySelector('h1')?.focus(), 'skip'),
    h('div', { class: 'shell' },
      h('aside', { class: 'sidebar' }, h('div', {}, brand('div'), vhosts, nav,
        h('footer', {}, theme, actions(muted(session.user.name), button('Log out', logOut))))),
      main),
    h('div', { class: 'toasts', role: 'status' }));
  return {
    main,
    showVHosts: () => replace(vhosts, options(['', ...session.vhosts], session.vhost, (name) => name ? `Vhost ${name}` : 'All vhosts')),
    mark(section) {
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
