// Line charts of the history that the broker keeps.
import { brokerNow, get, query } from './api.js';
import { contact } from './contact.js';
import { h, slot, svg, update } from './dom.js';
import { chooser } from './fields.js';
import { compact, rate } from './format.js';
import { card, pair } from './widgets.js';

const height = 128;

// Each span's seconds, and those between two samples.
const spans = new Map([
  ['Last minute', { age: 60, step: 5 }], ['Last 10 minutes', { age: 600, step: 5 }],
  ['Last hour', { age: 3600, step: 60 }], ['Last day', { age: 86400, step: 600 }],
]);
const chosenSpan = () => spans.has(sessionStorage.getItem('span')) ? sessionStorage.getItem('span') : 'Last 10 minutes';

// The least of 2, 4, 6, 10, 20… that is at least n, so that its half is round too.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 10].map((m) => m * unit).find((top) => top >= n);
}

// A line is its points, latest first, and its present value. counts names the members of an
// object that it sums, and one that starts with "-" is taken away.
function line(object, counts, perSecond, now) {
  const terms = counts.map((name) => ({ sign: name[0] === '-' ? -1 : 1, name: name.replace(/^-/, '') }));
  const sum = (of) => Math.max(terms.reduce((total, { sign, name }) => total + sign * of(object[`${name}_details`], name), 0), 0);
  const totals = object[`${terms[0].name}_details`].samples.map(({ timestamp }, i) => ({ at: timestamp, value: sum((d) => d.samples[i].sample) }));
  const value = sum((d, name) => perSecond ? d.rate : object[name]);
  // A rate holds for the whole time between two samples.
  const points = !perSecond ? totals : totals.slice(1).flatMap((older, i) => {
    const average = Math.max(totals[i].value - older.value, 0) / (totals[i].at - older.at) * 1000;
    return i === totals.length - 2 ? [{ at: totals[i].at, value: average }, { at: older.at, value: average }] : { at: totals[i].at, value: average };
  });
  return { value, points: [{ at: Math.max(now, totals[0]?.at ?? 0), value }, ...points] };
}

// Only the lines are stretched to the width, so the labels keep their shape.
function plot(title, lines, spanMs) {
  const end = lines[0].points[0].at;
  const top = ceiling(Math.max(...lines.flatMap(({ points }) => points.map((p) => p.value))));
  const x = (at) => Math.max(100 - (end - at) / spanMs * 100, 0);
  const y = (value) => height - value / top * height;
  const clock = (at) => new Date(at).toLocaleString(undefined, { weekday: spanMs > 3_600_000 ? 'short' : undefined, hour: 'numeric', minute: '2-digit' });
  const series = ({ points, value }, i) => {
    const d = `M${points.map((p) => `${x(p.at)},${y(p.value)}`).join('L')}`;
    return svg('g', { class: `series-${i}` },
      svg('svg', { viewBox: `0 0 100 ${height}`, preserveAspectRatio: 'none' },
        i === 0 && svg('path', { class: 'area', d: `${d}V${height}H100Z` }), svg('path', { class: 'stroke', d })),
      svg('circle', { cx: '100%', cy: y(value), r: 3 }));
  };
  return h('div', { class: 'chart' }, svg('svg', { width: '100%', height, role: 'img', 'aria-label': title },
    [0, top / 2, top].map((value) => [
      svg('line', { x2: '100%', y1: y(value), y2: y(value) }),
      svg('text', { x: -8, y: y(value) + 4, 'text-anchor': 'end' }, compact(value)),
    ]),
    svg('text', { y: height + 18 }, clock(end - spanMs)),
    svg('text', { x: '100%', y: height + 18, 'text-anchor': 'end' }, contact.lost ? clock(end) : 'now'),
    lines.map(series).reverse()));
}

function chart({ title, within, perSecond, series }, { object, now, span }) {
  const lines = Object.values(series).map((counts) => line(within ? object[within] : object, counts, perSecond, now));
  const legend = Object.keys(series).map((name, i) => h('span', { class: `series-${i}` }, `${name} `, h('b', {}, rate(lines[i].value))));
  return card(title, plot(title, lines, span.age * 1000), h('div', { class: 'legend' }, legend));
}

export const rateChart = (series, title = 'Per second') => ({ title, within: 'message_stats', perSecond: true, series });

// Keeps some charts of one object live. Each has a title and series, which maps a line's name to
// its counts. Those are members of the object, or of its member within. A page that shows
// more columns of the object gets them from the same request, through draw.
export function charts(view, from, all, { parameters, more = [], draw } = {}) {
  const columns = all.flatMap(({ within, series }) => Object.values(series).flat()
    .map((name) => (within ? `${within}.` : '') + name.replace(/^-/, '')).flatMap((path) => [path, `${path}_details`]));
  const choice = chooser('Span of the charts', new Map([...spans.keys()].map((name) => [name, name])), chosenSpan(), (name) => {
    sessionStorage.setItem('span', name);
    view.refresh();
  });
  const element = slot();
  view.poll(async () => {
    const span = spans.get(chosenSpan());
    const history = { lengths_age: span.age, lengths_incr: span.step, msg_rates_age: span.age, msg_rates_incr: span.step };
    return { span, object: await get(from + query({ ...parameters, ...history, columns: [...columns, ...more].join() })), now: brokerNow() };
  }, (answer) => {
    update(element, pair(all.map((one) => chart(one, answer))));
    draw?.(answer.object);
  });
  return { element, choice };
}
