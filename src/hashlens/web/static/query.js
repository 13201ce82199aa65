// The query state, which is stored in the URL. `navigateTo` changes it, and `onQueryChange` observes it.

// Field name to URL parameter. `label` is the label being annotated, and `about` the subject of the view "next".
// An example is "NUMBER" or "NUMBER@LEFT,TOP,RIGHT,BOTTOM", and a `where` condition is "NAME=VALUE".
const LIST_PARAMETERS = {
  like: "like",
  unlike: "unlike",
  uploads: "upload",
  keywords: "keyword",
  anyKeywords: "any",
  exclude: "not",
  within: "in",
  where: "where",
  between: "between",
};
const STRING_PARAMETERS = {
  view: "view",
  text: "text",
  after: "after",
  before: "before",
  minPixels: "pixels",
  minProbability: "min",
  ignoreLabels: "ignore-labels",
  about: "about",
  label: "label",
  hide: "hide",
};

export const EMPTY_TERMS = { like: [], unlike: [], uploads: [], keywords: [], anyKeywords: [], exclude: [], text: "" };
export const EMPTY_FILTER = { within: [], where: [], after: "", before: "", minPixels: "" };
export let query = parseUrl();

const listeners = [];
export const onQueryChange = (listener) => listeners.push(listener);

// A full-screen dialog adds a history entry {overlayOf: id} above the entry {id}, so that Back closes the dialog.
let overlayOf = history.state?.overlayOf;
const findOverlay = () => document.querySelector("dialog.overlay[open]");

function parseUrl() {
  const parameters = new URLSearchParams(location.search);
  const fields = {};
  for (const [field, name] of Object.entries(LIST_PARAMETERS))
    fields[field] = parameters.getAll(name).filter(Boolean).map(unescapeText);
  for (const [field, name] of Object.entries(STRING_PARAMETERS))
    fields[field] = unescapeText(parameters.get(name) ?? "");
  return { ...fields, view: fields.view || "search" };
}

export function buildUrl(changes) {
  const fields = { ...query, ...changes };
  const parameters = new URLSearchParams();
  if (fields.view !== "next") fields.about = "";
  if (fields.view !== "duplicates") fields.between = [];
  if (!fields.like.length && !fields.uploads.length) fields.ignoreLabels = "";
  if (fields.view === "search") fields.view = "";
  for (const [field, name] of Object.entries(LIST_PARAMETERS))
    for (const value of new Set(fields[field])) parameters.append(name, escapeText(value));
  for (const [field, name] of Object.entries(STRING_PARAMETERS))
    if (fields[field]) parameters.set(name, escapeText(fields[field]));
  return parameters.size ? `/?${parameters}` : "/";
}

// A URL cannot hold the lone surrogates that represent a path's non-UTF-8 bytes, so they are JSON-escaped.
function escapeText(text) {
  return JSON.stringify(text).slice(1, -1);
}

function unescapeText(text) {
  try {
    return JSON.parse(`"${text}"`);
  } catch {
    return text;
  }
}

/** Change the query. With `replace`, no history entry is added and an open overlay stays open. */
export function navigateTo(changes, { replace = false } = {}) {
  const url = buildUrl(changes);
  if (!replace) findOverlay()?.close();
  if (replace || url === buildUrl({})) history.replaceState(history.state, "", url);
  else history[overlayOf ? "replaceState" : "pushState"](null, "", url);
  overlayOf = history.state?.overlayOf;
  dispatchQueryChange({ isTraversal: false });
}

/** Open a full-screen dialog that Back closes. Its history entry remains after any other close, and is skipped. */
export function openOverlay(dialog) {
  if (dialog.open) return;
  dialog.showModal();
  if (overlayOf) return;
  overlayOf = Date.now();
  history.replaceState({ id: overlayOf }, "");
  history.pushState({ overlayOf }, "");
}

function handleTraversal({ state }) {
  const [overlay, leftOverlayEntry] = [findOverlay(), overlayOf && state?.id === overlayOf];
  overlayOf = state?.overlayOf;
  overlay?.close();
  if (!leftOverlayEntry) return dispatchQueryChange({ isTraversal: true });
  history.replaceState(state, "", buildUrl({})); // the query may have been replaced on the overlay's entry
  if (!overlay) history.back();
}

/** Return the attributes of a link to a changed query. It has an `href`, so it also opens in a new tab. */
export function getLinkAttributes(changes) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigateTo(changes);
  };
  return { href: buildUrl(changes), onclick };
}

function dispatchQueryChange(details) {
  query = parseUrl();
  for (const listener of listeners) listener(details);
}

export const getViewChanges = (view) => ({ view, about: query.label });

/** Dispatch the initial query and follow the history. The listeners need the server's status to be loaded. */
export function startRouting() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", handleTraversal);
  dispatchQueryChange({ isTraversal: false });
}
