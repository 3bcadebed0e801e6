// All that a reader has chosen is in the address's fragment, such as #/nodes?cluster=prod&reason=pdb.

import { h } from "./dom.js";

export function route() {
  const [, view, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { view: view || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Another view of the same cluster. */
export function to(view, params = {}) {
  const given = Object.entries({ cluster: route().params.cluster, ...params }).filter(([, value]) => value);
  return `#/${view}?${new URLSearchParams(given)}`;
}

/** This view with other choices, from its first page. */
export function changed(params) {
  return to(route().view, { ...route().params, offset: 0, ...params });
}

export function link(kind, object, label) {
  const href = {
    pod: () => to("pod", { name: `${object.namespace}/${object.name}`, uid: object.uid }),
    node: () => to("node", { name: object.name, uid: object.uid }),
    reason: () => to("nodes", { reason: object.reason }),
  }[kind]();
  return h("a", { href }, label);
}
