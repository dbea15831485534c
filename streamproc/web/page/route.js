// All that a view shows is in the URL's hash, so any view can be shared, and Back works.

export function current() {
  const [, view, query] = location.hash.match(/^(?:#\/?([^?]*))?\??(.*)$/s);
  return { view: view || "lineage", params: new URLSearchParams(query) };
}

/** Null stands for the server's default. */
export function chosenScope() {
  return current().params.get("scope");
}

/** A value may be a list. One that is null or empty is left out. The scope stays as it is. */
export function link(view, values = {}) {
  return hashOf(view, new URLSearchParams(), { ...values, scope: chosenScope() });
}

/** An earlier link, in the scope that is chosen now. */
export function rescoped({ view, params }) {
  return hashOf(view, params, { scope: chosenScope() });
}

/** The present view, with some of its parameters replaced. */
export function linkWith(changes) {
  const { view, params } = current();
  return hashOf(view, params, changes);
}

function hashOf(view, params, changes) {
  for (const [name, values] of Object.entries(changes)) {
    params.delete(name);
    for (const value of [values].flat()) {
      if (value != null && value !== "") params.append(name, value);
    }
  }
  return params.size ? `#/${view}?${params}` : `#/${view}`;
}
