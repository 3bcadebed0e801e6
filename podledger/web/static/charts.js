// The charts of the page and the report. They are laid out in percent, so they need no measuring or resizing.

import { h } from "./dom.js";
import { calendarDay, clockMinutes, clockSeconds, count, duration, epoch, plural, sum } from "./format.js";

export const POD_PHASES = {
  gated: "Gated",
  decision: "Waiting for a decision",
  node: "Waiting for a node",
  starting: "Starting",
  readiness: "Becoming ready",
};
export const NODE_PHASES = {
  launching: "Launching",
  registering: "Registering",
  readying: "Becoming ready",
  initializing: "Initializing",
};
const RANKS = { p50: "p50", p90: "p90", p99: "p99" };
const ROUND_SECONDS = [
  0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400,
];

const percent = (share) => `${+(share * 100).toFixed(3)}%`;
const swatch = (key) => h(`i.swatch.c-${key}`);

function roundStep(span, most) {
  return ROUND_SECONDS.find((step) => span / step <= most) ?? Math.ceil(span / most / 86400) * 86400;
}

function multiples(step, from, to) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, index) => (first + index) * step);
}

export function legend(names) {
  return h("ul.legend", Object.entries(names).map(([key, name]) => h("li", swatch(key), name)));
}

/** Axes, and a column for each point that shows its figures on hover or focus. */
function timeChart(series, points, highest, { label, draw, column, figures }) {
  const from = epoch(series.from);
  const span = Math.max(Math.floor(epoch(series.to) / series.step + 1) * series.step - from, 12 * series.step);
  const rise = roundStep(highest || 1, 5);
  const top = Math.ceil((highest || 1) / rise) * rise;
  const x = (point) => (epoch(point.at) - from) / span;
  const width = series.step / span;

  const run = roundStep(span, 6);
  const zone = new Date(from * 1000).getTimezoneOffset() * 60;
  const tick = (local) => (local % 86400 ? (run < 60 ? clockSeconds : clockMinutes) : calendarDay)(local + zone);
  const columns = points.map((point, index) => {
    const rows = figures(point);
    const when = `${calendarDay(epoch(point.at))}, ${clockSeconds(epoch(point.at))}`;
    return h(
      "div.column",
      {
        "data-key": point.at,
        role: "img",
        "aria-label": `${when}: ${rows.map(([, name, value]) => `${name} ${value}`).join(", ")}`,
        tabindex: index === points.length - 1 ? 0 : -1,
        style: `left:${percent(x(point))};width:${percent(width)}`,
      },
      column?.(point, top),
      h(
        `div.tip.${x(point) > 0.5 ? "left" : "right"}`,
        h("b", when),
        rows.map(([key, name, value]) => h("div", key && swatch(key), h("span", name), value)),
      ),
    );
  });
  return h(
    "div.plot",
    { role: "group", "aria-label": label },
    h(
      "div.axes",
      { "aria-hidden": "true" },
      multiples(rise, 0, top).map((value) => h("div.grid", { style: `bottom:${percent(value / top)}` }, h("span", duration(value)))),
      multiples(run, from - zone, from + span - zone).map((local) =>
        h("span.tick", { style: `left:${percent((local + zone - from) / span)}` }, tick(local)),
      ),
    ),
    draw?.((point) => (x(point) + width / 2) * 100, (value) => 100 - (value / top) * 100),
    h("div", columns),
    !points.length && h("p.nothing", "No pods in this period"),
  );
}

export function latencyChart(series, latency) {
  const of = (point) => point.latencies[latency];
  const points = series.points.filter((point) => of(point).count);
  const draw = (x, y) => {
    // Few pods make the percentiles equal. Then p99 covers p90, and shows around p50.
    const paths = ["p90", "p99", "p50"].map((rank) => {
      const at = (point) => `${x(point).toFixed(2)} ${y(of(point)[rank]).toFixed(2)}`;
      // A step without pods has no percentile, so the line only hints at the way across it.
      const joined = (index) => index && epoch(points[index].at) - epoch(points[index - 1].at) === series.step;
      return [
        h(`path.bridge.c-${rank}`, { d: points.map((point, index) => (index ? "L" : "M") + at(point)).join("") }),
        h(`path.line.c-${rank}`, { d: points.map((point, index) => (joined(index) ? "L" : "M") + at(point)).join("") }),
        points.length < 100 && h(`path.dots.c-${rank}`, { d: points.map((point) => `M${at(point)}h0`).join("") }),
      ];
    });
    return h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" }, paths);
  };
  const figures = (point) => [
    ...Object.keys(RANKS).reverse().map((rank) => [rank, rank, duration(of(point)[rank])]),
    [null, "Pods", count(of(point).count)],
    ...(of(point).unfinished ? [[null, "Unfinished", count(of(point).unfinished)]] : []),
  ];
  const highest = Math.max(0, ...points.map((point) => of(point).p99));
  return [timeChart(series, points, highest, { label: `${latency} percentiles over time`, draw, figures }), legend(RANKS)];
}

export function phaseChart(series) {
  const total = (point) => sum(Object.values(point.phases));
  const column = (point, top) =>
    h("div.stack", { style: `height:${percent(total(point) / top)}` }, segments(point.phases, POD_PHASES, false));
  const figures = (point) => [
    ...Object.entries(POD_PHASES).reverse().map(([key, name]) => [key, name, duration(point.phases[key])]),
    [null, `Mean of ${plural(point.pods, "pod")}`, duration(total(point))],
  ];
  const highest = Math.max(0, ...series.points.map(total));
  return [timeChart(series, series.points, highest, { label: "Mean wait by phase over time", column, figures }), legend(POD_PHASES)];
}

function segments(phases, names, titled) {
  const total = sum(Object.values(phases));
  return Object.keys(names).filter((key) => phases[key] > 0).map((key) =>
    h(`i.c-${key}`, { style: `flex-basis:${percent(phases[key] / total)}`, title: titled && `${names[key]}: ${duration(phases[key])}` }),
  );
}

/** One wait as a bar, on a track of `scale` seconds. An unfinished one ends in an arrowhead. */
export function phaseBar(phases, scale, { names = POD_PHASES, unfinished = false } = {}) {
  const spoken = Object.keys(names).filter((key) => phases[key]).map((key) => `${names[key]} ${duration(phases[key])}`);
  const width = percent(Math.min(sum(Object.values(phases)) / (scale || 1), 1));
  return h(
    "div.track",
    { role: "img", "aria-label": spoken.join(", ") || "No wait" },
    h(`div.phases${unfinished ? ".unfinished" : ""}`, { style: `width:${width}` }, segments(phases, names, true)),
  );
}

/** One wait with a row for each phase, which starts where the one above ends. */
export function waterfall(phases, { names = POD_PHASES, unfinished = false } = {}) {
  const total = sum(Object.values(phases));
  const last = Object.keys(names).findLast((key) => phases[key] > 0);
  let start = 0;
  const rows = Object.entries(names).map(([key, name]) => {
    const style = `margin-left:${percent(start / (total || 1))};width:${percent(phases[key] / (total || 1))}`;
    start += phases[key];
    const bar = h(`div.phases${unfinished && key === last ? ".unfinished" : ""}`, { style }, h(`i.c-${key}`));
    return [h(phases[key] ? "span" : "span.muted", name), h("div.track", phases[key] > 0 && bar), h("span.num", phases[key] ? duration(phases[key]) : "–")];
  });
  return h("div.waterfall", rows, h("b", unfinished ? "So far" : "In all"), h("span"), h("b.num", duration(total)));
}

export function meter(share, label) {
  const shown = `${Math.round(share * 100)}%`;
  return h("div.meter", { title: label }, h("div", h("i", { style: `width:${percent(Math.min(share, 1))}` })), h("span", shown));
}

document.addEventListener("keydown", (event) => {
  const column = event.target.closest?.(".column");
  const next = column && {
    ArrowLeft: column.previousElementSibling,
    ArrowRight: column.nextElementSibling,
    Home: column.parentNode.firstElementChild,
    End: column.parentNode.lastElementChild,
  }[event.key];
  if (!next) return;
  event.preventDefault();
  next.focus();
});
