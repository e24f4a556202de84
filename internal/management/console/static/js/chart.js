// Line charts of the last minutes. The samples are those that this tab has seen.
import { h, svg } from './dom.js';
import { compact, duration, rate } from './format.js';
import { card } from './widgets.js';

const keptMs = 10 * 60_000;
const gapMs = 15_000; // with no sample for this long, the line is broken
const height = 128;

const histories = new Map();

function record(id, values) {
  const now = Date.now();
  for (const [other, samples] of histories) if (now - samples.at(-1).at > keptMs) histories.delete(other);
  histories.set(id, [...(histories.get(id) ?? []).filter((s) => now - s.at <= keptMs), { at: now, values }]);
  return histories.get(id);
}

// The least of 2, 4, 6, 10, 20… that is at least n, so that its half is round too.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 10].map((m) => m * unit).find((top) => top >= n);
}

function unbrokenRuns(samples) {
  const runs = [];
  samples.forEach((s, i) => i && s.at - samples[i - 1].at < gapMs ? runs.at(-1).push(s) : runs.push([s]));
  return runs;
}

// Only the lines are stretched to the width, so the labels keep their shape.
function plot(title, samples) {
  const latest = samples.at(-1);
  const span = [30_000, 60_000, 120_000, 300_000].find((ms) => ms >= latest.at - samples[0].at) ?? keptMs;
  const top = ceiling(Math.max(...samples.flatMap((s) => s.values)));
  const x = (at) => 100 - (latest.at - at) / span * 100;
  const y = (value) => height - value / top * height;
  const series = (value, i) => svg('g', { class: `series-${i}` },
    svg('svg', { viewBox: `0 0 100 ${height}`, preserveAspectRatio: 'none' }, unbrokenRuns(samples).map((run) => {
      const line = `M${run.map((s) => `${x(s.at)},${y(s.values[i])}`).join('L')}`;
      return [i === 0 && svg('path', { class: 'area', d: `${line}V${height}H${x(run[0].at)}Z` }), svg('path', { class: 'stroke', d: line })];
    })),
    svg('circle', { cx: '100%', cy: y(value), r: 3 }));
  return h('div', { class: 'chart' }, svg('svg', { width: '100%', height, role: 'img', 'aria-label': title },
    [0, top / 2, top].map((value) => [
      svg('line', { x2: '100%', y1: y(value), y2: y(value) }),
      svg('text', { x: -8, y: y(value) + 4, 'text-anchor': 'end' }, compact(value)),
    ]),
    svg('text', { y: height + 18 }, `${duration(span).replace(' 0s', '')} ago`),
    svg('text', { x: '100%', y: height + 18, 'text-anchor': 'end' }, 'now'),
    latest.values.map(series).reverse()));
}

// Adds a sample to the chart of a subject, and draws it. series maps each
// line's name to its present value.
export function chart(subject, title, series) {
  const samples = record(JSON.stringify([subject, title]), Object.values(series).map((value) => value ?? 0));
  const legend = Object.entries(series).map(([name, value], i) => h('span', { class: `series-${i}` }, `${name} `, h('b', {}, rate(value))));
  return card(title, plot(title, samples), h('div', { class: 'legend' }, legend));
}
