// The API passes over a property or an argument that it does not know, as RabbitMQ's does. A form refuses it.
import { get } from './api.js';
import { parseFields } from './json.js';

const letters = (name) => name.toLowerCase().replace(/^x[-_]|[^a-z]/g, '');

// otherwise is the advice for a name that is like none of the known ones.
export function refuseUnknown(noun, name, known, otherwise) {
  if (known.includes(name)) return;
  const meant = known.find((other) => letters(other) === letters(name));
  throw new Error(`There is no ${noun} "${name}". ${meant ? `Write it as ${meant}.` : otherwise}`);
}

// kind is queue or exchange.
export async function parseArguments(kind, text) {
  const given = parseFields(text);
  if (!Object.keys(given).length) return given;
  const { known_arguments: known } = await get('overview?columns=known_arguments');
  for (const name of Object.keys(given)) refuseUnknown(`${kind} argument`, name, known[kind], 'To set one that only your own programs read, use the settmq command.');
  return given;
}
