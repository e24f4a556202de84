// JSON and field tables as text.

// Like JSON.parse, but a 64-bit integer, which a number would round, is kept in
// a form that JSON.stringify writes back exactly.
export function parse(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value);
}

function typed(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

// Reads a name=value from each line. A value that is valid JSON has that type,
// and any other is a string.
export function parseFields(text) {
  const fields = Object.create(null);
  for (const line of text.split('\n').map((l) => l.trim()).filter(Boolean)) {
    const [, name, value] = line.match(/^(.+?)\s*=\s*(.*)$/s) ?? [];
    if (!name) throw new Error(`Write "${line}" as name=value.`);
    if (name in fields) throw new Error(`"${name}" is given twice.`);
    fields[name] = typed(value);
  }
  return fields;
}

// Quotes a string only if it would otherwise read as something else.
export const formatValue = (value) =>
  typeof value === 'string' && /^\S(.*\S)?$/.test(value) && typed(value) === value ? value : JSON.stringify(value);

export const formatFields = (fields) =>
  Object.entries(fields ?? {}).map(([name, value]) => `${name}=${formatValue(value)}`);
