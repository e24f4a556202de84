// Forms in dialogs, and the short notes that follow them.
import { h, slot, update } from './dom.js';
import { values } from './fields.js';
import { actions, button, notice } from './widgets.js';

// How long a form waits for the broker before it lets itself be closed.
const patienceMs = 8000;

// Asks for fields and hands them to submit. If that fails the dialog stays, with the reason and
// all that was typed. With review, the first press only shows what that returns for the values,
// and any edit takes the form back to that step.
export function ask({ title, fields, verb, danger, review, submit }) {
  const problem = h('p', { class: 'notice bad', role: 'alert' });
  const [findings, waiting] = [slot(), h('p', { class: 'notice warn', role: 'status' })];
  const cancel = button('Cancel', () => dialog.close());
  const go = h('button');
  let reviewed = null; // the values whose review is shown

  function showStep() {
    go.className = danger ? 'primary danger' : 'primary';
    update(go, review && !reviewed ? 'Preview' : verb);
  }

  function oninput({ target }) {
    if (findings.contains(target)) return;
    reviewed = null;
    update(findings);
    showStep();
  }

  // A request that has been sent cannot be taken back, so nothing offers to.
  async function carryOut(form) {
    const allowClosing = (allowed) => {
      cancel.disabled = !allowed;
      dialog.setAttribute('closedby', allowed ? 'closerequest' : 'none');
    };
    allowClosing(false);
    const timer = setTimeout(() => {
      update(waiting, 'The broker has not answered yet. Closing this form does not take the request back.');
      update(cancel, 'Close');
      allowClosing(true);
    }, patienceMs);
    try {
      await submit(form);
      dialog.close();
      dispatchEvent(new Event('changed'));
    } finally {
      clearTimeout(timer);
      update(waiting);
      update(cancel, 'Cancel');
      allowClosing(true);
    }
  }

  async function onsubmit(event) {
    event.preventDefault();
    go.disabled = true;
    update(problem);
    try {
      const form = values(event.target);
      if (review && reviewed !== JSON.stringify(form)) {
        update(findings, await review(form));
        reviewed = JSON.stringify(form);
        go.scrollIntoView({ block: 'nearest' });
      } else {
        await carryOut(form);
      }
    } catch (error) {
      if (dialog.open) update(problem, error.message);
      else toast('bad', `${title}: ${error.message}`);
    }
    go.disabled = false;
    showStep();
  }

  const dialog = h('dialog', { 'aria-label': title },
    h('form', { onsubmit, oninput }, h('h2', {}, title), fields, findings, problem, waiting, actions(cancel, go)));
  dialog.addEventListener('cancel', (event) => cancel.disabled && event.preventDefault());
  dialog.addEventListener('close', () => dialog.remove());
  showStep();
  document.body.append(dialog);
  dialog.showModal();
}

// Asks before something that cannot be undone. The focus starts on Cancel.
export const confirm = (title, consequence, verb, submit) =>
  ask({ title, fields: h('div', { class: 'stack' }, consequence instanceof Node ? consequence : h('p', {}, consequence)), verb, danger: true, submit });

export function toast(tone, ...children) {
  const note = notice(tone, children);
  document.querySelector('.toasts')?.append(note);
  setTimeout(() => note.remove(), tone === 'good' ? 5000 : 15_000);
}

// For a button that has to ask the broker before it can open its form.
export const reporting = (action) => (...given) => action(...given).catch((error) => toast('bad', error.message));
