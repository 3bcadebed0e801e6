// Whose the hourly cost is, and how far it could fall, for the page and the report.

import { h } from "./dom.js";
import { hourly, money, plural } from "./format.js";
import { card, choice, nothing, second, table, timeOf } from "./parts.js";

export const COST_KEYS = { namespace: "Namespace", workload: "Workload", pool: "Pool" };

export function costCard(title, cost, href) {
  const rows = [...cost.rows, { name: "Idle: no pod requests it", cost: cost.idle }];
  const columns = [
    [COST_KEYS[cost.by], (row) => row.name ?? "All others", "name"],
    ["Cost", (row) => hourly(row.cost), "num"],
    ["Share", (row) => `${((100 * row.cost) / cost.total).toFixed(1)}%`, "num"],
  ];
  const note = `${hourly(cost.total, cost.priceEstimated)}, or ${money(cost.monthly)} a month, shared out by what pods request`;
  const lacking = !cost.total ? "No node has a price." : cost.idle === null && "Requests are known only while a provisioner runs.";
  return card(
    title,
    { note, action: choice("Cost by", Object.entries(COST_KEYS), cost.by, href) },
    lacking ? nothing(lacking) : table(columns, rows),
    cost.leaving > 0 && second(`Nodes that are leaving cost another ${hourly(cost.leaving)}.`),
  );
}

export function endStateCard(end, now, lacking) {
  const title = "What it could cost";
  if (!end) return card(title, {}, nothing(lacking));
  const month = (price) => money(price * end.hoursAMonth);
  const saved = now - end.consolidated;
  const change = Math.abs(saved) > 1e-6 ? `, which is ${month(Math.abs(saved))} a month ${saved > 0 ? "less" : "more"}` : "";
  const all = end.blockers.length + end.untried;
  const rows = [...end.blockers, ...(all > 1 ? [{ words: `all ${all} blockers`, savings: end.consolidated - end.withoutBlockers }] : [])];
  const columns = [
    ["Without", (row) => row.words, "words"],
    ["It holds", (row) => (row.nodes ? plural(row.nodes, "node") : ""), "num"],
    ["You would save a month", (row) => month(row.savings), "num"],
  ];
  return card(
    title,
    { note: ["Advice, for the cluster of ", timeOf(end.at)] },
    h("p", `With its waiting pods placed and fully consolidated, it would cost ${hourly(end.consolidated, end.priceEstimated)}${change}.`),
    all > 0 && [table(columns, rows), second("Each saving is on top of consolidation, with the other blockers in place.")],
    !end.final && second("The search reached its bound, so the cost may be lower still."),
  );
}
