// Keeps the page in step with its address and with the API.

import { costCard, endStateCard } from "./cost.js";
import { decisionView, proposalsView } from "./decisions.js";
import { h, patch } from "./dom.js";
import { duration, epoch, moment, useCurrency } from "./format.js";
import { nodesView, podsView, searchView } from "./lists.js";
import { overview, workloadsView } from "./overview.js";
import { NO_FILTER, NO_PERIOD, changed, route, to } from "./route.js";
import { listenToScope, resetScope, showScope } from "./scope.js";
import { nodeView, podView } from "./stories.js";

const REFRESH_MS = 2000;
const TIMEOUT_MS = 20000;
const TYPING_MS = 150;
const costView = (data) => [
  h("div.title", h("h1", "Cost")),
  costCard("What the cluster costs now", data, (by) => changed({ by })),
  endStateCard(data.endState, data.total, "Being worked out. It stays unknown while there is no advice."),
];
const VIEWS = { cost: costView, overview, workloads: workloadsView, pods: podsView, nodes: nodesView, proposals: proposalsView, pod: podView, node: nodeView, decision: decisionView, search: searchView };
const NO_ADVICE = { suspended: "Advice is suspended.", absent: "There is no advice.", behind: "Advice is out of date." };
const TABS = { overview: "Overview", pods: "Pods", nodes: "Nodes", proposals: "Proposals", workloads: "Workloads", cost: "Cost" };
const PARENTS = { pod: "pods", node: "nodes", decision: "proposals" };
const WORKLOADS_SHOWN = 5;

const main = document.querySelector("main");
const [clusters, tabs, search, query, freshness, theme] = ["cluster", "tabs", "search", "query", "freshness", "theme"].map((id) => document.getElementById(id));

// The last answer stays on screen while the server is away. It is drawn only while its own address is current.
let shown = { subject: null };
let behind = {}; // The overview's workloads, which come from Kafka and so apart from the rest.
let absent = null; // The answer of `clusters`, if it is incomplete.
let scrollBack = null;
let turn = new AbortController();
let refreshTimer;
let typingTimer;

async function ask(path, params, signal) {
  const response = await fetch(`api/v1/${path}?${new URLSearchParams(params)}`, { signal });
  if (response.status === 401) location.reload();
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), body, { status: response.status });
  return body;
}

async function refresh() {
  clearTimeout(refreshTimer);
  turn.abort();
  turn = new AbortController();
  const { signal } = turn;
  const failure = await load(AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)])).catch((error) => error);
  if (signal.aborted) return;
  if (!document.hidden || failure?.progress !== undefined) refreshTimer = setTimeout(refresh, REFRESH_MS);
  main.removeAttribute("aria-busy");
  shown.failure = failure;
  show();
}

/** Puts an answer into `shown`, unless there is nothing to ask. */
async function load(signal) {
  const known = await ask("clusters", {}, signal);
  const names = [...known.clusters, ...(known.missing ?? [])].sort();
  absent = known.complete ? null : known;
  if (!known.clusters.length && known.cause) throw Object.assign(new Error(known.cause), { status: 503 });
  if (!route().params.cluster && names.length) replaceAddress({ cluster: known.clusters[0] });
  showHeader(names);
  const { view, params } = route();
  const address = location.hash;
  shown.empty = !names.length;
  if (shown.empty || !Object.hasOwn(VIEWS, view)) return;
  if (view === "overview") loadWorkloads(address, params);
  const data = await ask(view, view === "pods" ? { window: "15m", ...params } : params, signal);
  if (location.hash !== address) return;
  // A name alone would lead whoever gets the link to the next holder of that name.
  const story = { node: data.nodes, pod: data.pods }[view]?.[0];
  if (story && !params.uid) replaceAddress({ uid: story.uid, at: story.createdAt ?? story.launch.startedAt });
  Object.assign(shown, { address: location.hash, data });
}

async function loadWorkloads(address, params) {
  if (behind.address === address && behind.asking) return;
  const mine = (behind = { address, asking: true, data: behind.address === address ? behind.data : null });
  try {
    mine.data = await ask("workloads", { ...params, limit: WORKLOADS_SHOWN }, AbortSignal.timeout(TIMEOUT_MS));
  } catch (error) {
    mine.data = mine.data?.workloads ? mine.data : { failure: causeOf(error) };
  }
  mine.asking = false;
  if (mine === behind && shown.address === address && location.hash === address) show();
}

function replaceAddress(params) {
  history.replaceState(history.state, "", to(route().view, { ...route().params, ...params }));
  shown.subject = subject();
}

function causeOf(error) {
  if (error.progress !== undefined) return `Reading the log from Kafka: ${Math.round(error.progress * 100)}%.`;
  return `${error.status ? error.message : "podledger does not answer."} Trying again.`;
}

function show() {
  const { view, params } = route();
  const { failure } = shown;
  const data = shown.address === location.hash && shown.data;
  const reading = failure?.progress !== undefined;
  showScope(data?.period ?? data?.pods?.period);
  if (failure?.status === 400 || failure?.status === 404) return showRefusal(failure);
  if (failure && !reading) showFreshness("bad", "Offline");
  else if (data) showFreshness(...(data.stale ? ["warn", "Stale"] : absent ? ["warn", "Partial"] : ["good", "Live"]));
  else showFreshness("plain", shown.empty ? "Waiting" : "Connected");

  if (data) {
    useCurrency(data.currency);
    patch(main, missingNotice(), notices(data, failure && !reading && causeOf(failure)), VIEWS[view]({ ...data, behind: behind.address === shown.address && behind.data }, params));
    if (scrollBack !== null) scrollTo(0, scrollBack);
    if (view !== "overview" || behind.data) scrollBack = null;
  } else if (failure) {
    patch(main, missingNotice(), state(reading ? "One moment" : "No data yet", causeOf(failure)));
  } else if (shown.empty) {
    const advice = ["Run ", h("code", "podledger watch"), " against a cluster, or ", h("code", "podledger publish"), " a recording. This page fills in by itself."];
    patch(main, state("No cluster has reported yet", advice));
  } else if (!Object.hasOwn(VIEWS, view)) {
    patch(main, state("There is no such page", h("a", { href: to("overview") }, "Go to the overview")));
  }
}

const notice = (key, ...words) => h("p.notice", { "data-key": key }, words);

function missingNotice() {
  if (!absent || !(absent.missing || absent.clusters.length)) return null;
  const which = absent.missing ? `No worker answers for ${absent.missing.join(", ")}.` : "Some clusters may be missing.";
  return notice("missing", `${which} ${absent.cause}`);
}

function notices({ now, ageSeconds, stale, advice, period }, offline) {
  const warning = offline || (stale && `Stale: ${stale}.`);
  const past = period && !period.current;
  const cut = period && epoch(period.knownSince) > epoch(period.since) && (route().params.since || route().params.until || period.archivedLate);
  return [
    warning && (offline || !past) && notice("notice", `${warning} This is the cluster as of ${moment(epoch(now))}`, stale && ageSeconds > 0 ? `, ${duration(Math.round(ageSeconds))} ago` : "", "."),
    advice && !(past && advice.state === "suspended") && notice("advice", `${NO_ADVICE[advice.state]} ${advice.detail}`),
    cut && notice("cut", `The page knows nothing from before ${moment(epoch(period.knownSince))}.`, period.archivedLate && " Kafka's retention has removed that time."),
  ];
}

function showRefusal(error) {
  const { view } = route();
  const href = (name) => (error.about === "cluster" ? to("overview", { cluster: name }) : to(view, { name }));
  const near = (error.suggestions ?? []).map((name) => h("a", { href: href(name) }, name));
  const title = error.status === 404 ? "Not found" : error.about === "label" ? "This filter cannot be used" : "This cannot be shown";
  const back = error.status === 400 && h("a", { href: to(view, error.about === "label" ? { label: "" } : NO_PERIOD) }, error.about === "label" ? "Clear the label" : "Start afresh");
  showFreshness("plain", "Connected");
  patch(main, state(title, error.message, near.length > 0 && h("b", "Did you mean"), near, back));
}

function state(title, words, ...more) {
  return h("div.state", h("h1", title), h("p.muted", words), more);
}

function showFreshness(tone, word) {
  patch(freshness, h(`span.badge.${tone}`, word));
}

function showHeader(names) {
  const { view, params } = route();
  const current = (name) => (name === view || name === PARENTS[view]) && "page";
  patch(tabs, Object.entries(TABS).map(([name, label]) => h("a", { href: to(name), "aria-current": current(name) }, label)));
  document.title = [params.name ?? TABS[view], params.cluster, "podledger"].filter(Boolean).join(" · ");
  if (!names) return;
  patch(clusters, names.map((name) => h("option", { value: name }, name)));
  if (clusters.value !== params.cluster) clusters.value = params.cluster;
  clusters.hidden = !names.length;
}

function subject() {
  const { view, params } = route();
  return JSON.stringify([view, params.cluster, params.name, params.uid, params.id]);
}

function navigate() {
  const { view, params } = route();
  scrollBack = history.state?.scroll ?? null;
  if (subject() !== shown.subject) {
    shown = { subject: subject() };
    const blocks = (number) => Array.from({ length: number }, () => h("div.skeleton.tile"));
    patch(main, h("div.tiles", { role: "progressbar", "aria-label": "Loading" }, blocks(view === "overview" ? 5 : 1)), h("div.pair", blocks(view === "overview" ? 2 : 1)));
    scrollTo(0, 0);
    if (document.activeElement === document.body && freshness.hasChildNodes()) main.focus({ preventScroll: true });
  }
  if (document.activeElement !== query) query.value = view === "search" ? (params.q ?? "") : "";
  main.setAttribute("aria-busy", "true");
  showHeader();
  resetScope();
  refresh();
}

function rememberScroll() {
  const settled = shown.address === location.hash && scrollBack === null;
  if (settled && history.state?.scroll !== scrollY) history.replaceState({ scroll: scrollY }, "");
}

function runSearch() {
  clearTimeout(typingTimer);
  const target = to("search", { q: query.value.trim() });
  // One entry in the history for a search, and not one for each letter.
  if (route().view === "search") location.replace(target);
  else if (query.value.trim()) location.assign(target);
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === query && event.key === "Escape") main.focus();
  if (event.target.matches("input, select")) return;
  const tab = Object.keys(TABS)[event.key - 1];
  if (tab) location.assign(to(tab));
  else if (event.key === "/") {
    event.preventDefault();
    query.focus();
    query.select();
  } else if (event.key === "j" || event.key === "k") {
    const rows = [...main.querySelectorAll("tbody tr, summary")].map((row) => (row.matches("tr") ? row.querySelector("a") : row));
    const stops = rows.filter((stop) => stop?.checkVisibility());
    stops[Math.max(stops.indexOf(document.activeElement) + (event.key === "j" ? 1 : -1), 0)]?.focus();
  }
}

theme.addEventListener("click", () => {
  const now = document.documentElement.dataset.theme || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  document.documentElement.dataset.theme = localStorage.theme = now === "dark" ? "light" : "dark";
});
query.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(runSearch, TYPING_MS);
});
search.addEventListener("submit", (event) => {
  event.preventDefault();
  runSearch();
  main.focus();
});
clusters.addEventListener("change", () => location.assign(to(route().view in TABS ? route().view : "overview", { ...NO_FILTER, cluster: clusters.value })));
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("hashchange", navigate);
// The browser would restore the position before the view has come, and so to a page that is too short.
history.scrollRestoration = "manual";
for (const type of ["click", "keydown", "scrollend"]) addEventListener(type, rememberScroll, true);
listenToScope((params) => ask("filters", params));

document.documentElement.dataset.theme = localStorage.theme ?? "";
if (location.search) {
  // Choices that were typed before the fragment belong in it.
  const { view, params } = route();
  history.replaceState(null, "", location.pathname + to(view, { ...Object.fromEntries(new URLSearchParams(location.search)), ...params }));
}
navigate();
