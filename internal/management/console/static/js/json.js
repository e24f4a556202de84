// JSON and field tables as text.

// Like JSON.parse, but a 64-bit integer, which a number would round, is kept in
// a form that JSON.stringify writes back exactly.
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);
}

// A number keeps its spelling on the way to the broker, where 2.0 is no integer. One that the
// broker would give back otherwise, such as 1.10 or 12e345, makes the whole value text.
function exact(_, value, context) {
  const source = context?.source;
  if (typeof value !== 'number' || source === undefined) return value;
  const integer = /^(0|-?[1-9]\d*)$/.test(source) && BigInt.asIntN(64, BigInt(source)) === BigInt(source);
  const fraction = source.includes('.') && !source.includes('e') && (source === String(value) || source === `${value}.0`);
  if (!integer && !fraction) throw new RangeError(source);
  return source === String(value) ? value : JSON.rawJSON(source);
}

function typed(text) {
  try {
    const value = JSON.parse(text, exact);
    return typeof value === 'number' && String(value) !== text ? text : value; // a browser that gives no source
  } catch {
    return text;
  }
}

// Reads a [name, text] from each line of name=value.
export function splitFields(text) {
  const fields = new Map();
  for (const line of text.split('\n').map((l) => l.trim()).filter(Boolean)) {
    const [, name, value] = line.match(/^(.+?)\s*=\s*(.*)$/s) ?? [];
    if (!name) throw new Error(`Write "${line}" as name=value.`);
    if (fields.has(name)) throw new Error(`"${name}" is given twice.`);
    fields.set(name, value);
  }
  return [...fields];
}

// A value that is valid JSON has that type, and any other is a string.
export const parseFields = (text) => Object.fromEntries(splitFields(text).map(([name, value]) => [name, typed(value)]));

// Quotes a string only if it would otherwise read as something else.
export const formatValue = (value) =>
  typeof value === 'string' && /^\S(.*\S)?$/.test(value) && typed(value) === value ? value : JSON.stringify(value);

export const formatFields = (fields) =>
  Object.entries(fields ?? {}).map(([name, value]) => `${name}=${formatValue(value)}`);
