import { post } from '../api.js';
import { input, values } from '../dialog.js';
import { h, replace, update } from '../dom.js';
import { brand } from '../shell.js';

export function loginPage(enter, reason) {
  const problem = h('p', { class: 'notice bad', role: 'alert' }, reason);
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await enter(await post('login', values(event.target)));
    } catch (error) {
      update(problem, error.message === 'Not_Authorized' ? 'Wrong user or password.' : error.message);
    }
  }
  document.title = 'Log in · settmq';
  replace(document.body, h('main', { class: 'login' }, h('form', { class: 'card', onsubmit },
    brand('h1'),
    input('username', 'User', { required: true, autocomplete: 'username' }),
    input('password', 'Password', { required: true, autocomplete: 'current-password', type: 'password' }),
    problem,
    h('button', { class: 'primary' }, 'Log in'))));
  document.querySelector('input').focus();
}
