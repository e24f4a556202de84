// The limits of users and vhosts.
import { put, remove } from './api.js';
import { ask } from './dialog.js';
import { input } from './fields.js';

// at(name) is the path of a limit, and present those that are set.
export const editLimits = (title, at, names, present = {}) => ask({
  title,
  verb: 'Save',
  fields: names.map((name) => input(name, name, {
    type: 'number', min: 0, value: present[name] >= 0 ? present[name] : null, placeholder: 'no limit', hint: '0 allows none. What is there already stays.',
  })),
  async submit(form) {
    for (const name of names) {
      if (form[name] !== '') await put(at(name), { value: Number(form[name]) });
      else if (name in present) await remove(at(name));
    }
  },
});
