import { get, post } from '../api.js';
import { h, replace, update } from '../dom.js';
import { input, values } from '../fields.js';
import { badLogin } from '../reasons.js';
import { brand } from '../shell.js';
import { beginSignIn } from '../signin.js';

export async function loginPage(enter, reason) {
  const methods = await get('auth').catch(() => ({})); // a broker that does not answer is the caller's reason
  const problem = h('p', { class: 'notice bad', role: 'alert' }, reason);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await enter(await post('login', values(event.target)));
    } catch (error) {
      update(problem, error.message === badLogin ? 'Wrong user or password.' : error.message);
    }
  }
  const signIns = Object.values(methods.oauth_resource_servers ?? {}).map(({ id, label }) => h('button', {
    type: 'button', class: 'primary', onclick: () => beginSignIn(id).catch((error) => update(problem, error.message)),
  }, `Sign in with ${label}`));
  const passwords = !methods.oauth_disable_basic_auth;
  document.title = 'Log in · settmq';
  replace(document.body, h('main', { class: 'login' }, h('form', { class: 'card', onsubmit },
    brand('h1'),
    signIns,
    passwords && input('username', 'User', { required: true, autocomplete: 'username' }),
    passwords && input('password', 'Password', { required: true, autocomplete: 'current-password', type: 'password' }),
    problem,
    passwords && h('button', { class: signIns.length ? null : 'primary' }, 'Log in'))));
  document.querySelector('form :is(button, input)').focus();
}
