// Numbers and times as people read them. What is not known is a dash.
import { brokerNow } from './api.js';

const known = (format) => (value) => typeof value === 'number' ? format(value) : '–';

const plain = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const count = known((n) => plain.format(n));
export const compact = known((n) => short.format(n));
export const rate = (n = 0) => plain.format(n >= 100 ? Math.round(n) : Math.round(n * 10) / 10);
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const bytes = known((n) => {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${rate(n / 1024 ** power)} ${units[power]}`;
});

export const duration = known((ms) => {
  const s = Math.max(0, Math.floor(ms / 1000));
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${s % 60}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${Math.floor(s / 60) % 60}m`;
  return `${Math.floor(s / 86400)}d ${Math.floor(s / 3600) % 24}h`;
});

export const time = known((ms) => new Date(ms).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' }));
export const instant = known((ms) => new Date(ms).toLocaleString(undefined,
  { month: 'short', day: 'numeric', hour: 'numeric', minute: '2-digit', second: '2-digit', fractionalSecondDigits: 3 }));
export const since = known((ms) => duration(brokerNow() - ms));
export const relative = known((ms) => `${since(ms)} ago`);

export const rateOf = (object, counter) => object.message_stats?.[`${counter}_details`]?.rate ?? 0;
export const exchangeName = (name) => name === '' || name === 'amq.default' ? '(default)' : name;
