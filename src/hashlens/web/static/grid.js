// Displays the result list of the current query. Recent lists are cached, so that Back restores the scroll position.

import { $, createElement, createIcon, setChildren } from "./dom.js";
import { EMPTY_FILTER, EMPTY_TERMS, navigateTo, onQueryChange, query } from "./query.js";
import { ResultList } from "./result-list.js";
import { formatItemCount, onStatusChange, status } from "./status.js";
import { showError } from "./toast.js";
import { createView, getViewKey } from "./views.js";

const MAX_CACHED_LISTS = 8;
const PRELOAD_PIXELS = 1200;
const MOUNT_TIMEOUT_MS = 200; // the previous tiles stay this long, so that a fast response does not flicker
const MIN_VISIBLE_FRACTION = 0.8;

export let results = null;
let currentKey = null;
let isFocusPending = false; // the grid was focused before it had tiles
const cachedLists = new Map();

const listeners = [];
export const onRender = (listener) => listeners.push(listener);

export function renderResults() {
  results.render(query.label);
  for (const listener of listeners) listener();
  if (!results.element.isConnected) return;
  $("results").ariaBusy = !results.tiles.length && !results.isComplete;
  $("hint").textContent = results.view.getHint(query.label);
  renderFooter();
  loadMoreIfNearEnd();
}

export const loadMore = () => results.isLoading || results.loadBatch().then(renderResults);

// An IntersectionObserver would not fire if the user is at the new end by the next frame.
function loadMoreIfNearEnd() {
  if (!results?.element.isConnected || results.isComplete) return;
  if ($("results-footer").getBoundingClientRect().top < innerHeight + PRELOAD_PIXELS) loadMore();
}

/** Run the current query again. */
export async function reloadResults() {
  const list = new ResultList(createView(query));
  setCurrentList(list);
  $("results").ariaBusy = true;
  const mountTimer = setTimeout(() => list === results && mountResults(), MOUNT_TIMEOUT_MS);
  await list.loadBatch();
  clearTimeout(mountTimer);
  if (list === results) mountResults();
}

function setCurrentList(list) {
  if (results?.element.isConnected) results.scrollPosition = scrollY;
  [results, currentKey] = [list, getViewKey(query)];
  cachedLists.delete(currentKey);
  cachedLists.set(currentKey, results);
  if (cachedLists.size > MAX_CACHED_LISTS) cachedLists.delete(cachedLists.keys().next().value);
}

function mountResults() {
  const { activeElement } = document;
  const hadFocus = $("results").contains(activeElement) || (isFocusPending && activeElement === document.body);
  $("title").textContent = results.view.title;
  document.title = `${results.view.title} – hashlens`;
  setChildren($("results"), results.element);
  renderResults();
  scrollTo(0, results.scrollPosition);
  if (hadFocus) focusGrid();
}

function createNotice(iconName, title, text, ...buttons) {
  const children = [createElement("h2", {}, title), createElement("p", {}, text)];
  return createElement("div.notice", {}, createIcon(iconName), children, createElement("div.buttons", {}, buttons));
}

function createFooterContent() {
  const { view, error, isComplete, unhiddenTiles } = results;
  const showAll = () => navigateTo({ ...EMPTY_TERMS, ...EMPTY_FILTER, view: "search" });
  const buttons = [
    createElement("button", { onclick: reloadResults }, "Try again"),
    createElement("button", { onclick: showAll }, "Show everything"),
  ];
  if (error)
    return createNotice("flag", error.status === 0 ? "No connection" : "The search failed", error.message, buttons);
  if (!isComplete) return createElement("p.loading", {}, view.loadingText ?? "Searching…");
  if (!unhiddenTiles.length) return createNotice("image", ...view.emptyNotice);
  return createElement("p", {}, view.footerText ?? `${formatItemCount(unhiddenTiles.length)}.`);
}

const renderFooter = () => setChildren($("results-footer"), createFooterContent());

/** Return the tiles that are on the screen and not covered by the header or the labeling bar. */
export function getVisibleTiles() {
  const top = $("header").getBoundingClientRect().bottom;
  const bottom = $("dock").getBoundingClientRect().top;
  return results.unhiddenTiles.filter((tile) => {
    const bounds = tile.element.firstChild.getBoundingClientRect();
    const visibleHeight = Math.min(bounds.bottom, bottom) - Math.max(bounds.top, top);
    return bounds.height && visibleHeight >= MIN_VISIBLE_FRACTION * bounds.height;
  });
}

/** Focus the cursor if it is visible, and otherwise the first visible tile. */
export function focusGrid() {
  const visibleTiles = getVisibleTiles();
  const tile = visibleTiles.includes(results.cursor) ? results.cursor : (visibleTiles[0] ?? results.cursor);
  tile?.element.focus({ preventScroll: true });
  isFocusPending = !tile;
}

export function resizeTiles(stepCount) {
  $("tile-size").stepUp(stepCount);
  localStorage.setItem("size", $("tile-size").value);
  document.documentElement.style.setProperty("--tile-size", `${$("tile-size").value}px`);
}

export function toggleHideAnnotated() {
  if (results.view.canHideAnnotated) navigateTo({ hide: query.hide ? "" : "annotated" }, { replace: true });
}

function renderToolbar() {
  if (!results) return;
  $("hide-annotated").checked = Boolean(query.hide);
  $("hide-annotated").parentElement.hidden = !results.view.canHideAnnotated;
  // Tiles never move under the pointer: a new order is offered, not applied.
  const hasNewItems = results.itemsVersion !== status.items_version;
  const hasNewRanking = results.view.dependsOnModel && results.rankedChangeId !== (status.last_change?.id ?? 0);
  $("reload").hidden = !hasNewItems && !hasNewRanking;
  $("reload-text").textContent = hasNewItems
    ? "The collection has changed: show it"
    : "Search again with the new annotations";
}

onQueryChange(({ isTraversal }) => {
  const cachedList = isTraversal && cachedLists.get(getViewKey(query));
  if (getViewKey(query) === currentKey) return renderResults();
  if (!cachedList || cachedList.error) return reloadResults();
  setCurrentList(cachedList);
  mountResults();
  cachedList.refreshItems().then(renderResults, showError);
});
onRender(renderToolbar);
onStatusChange(renderToolbar);
addEventListener("scroll", loadMoreIfNearEnd);
new ResizeObserver(loadMoreIfNearEnd).observe(document.body);
$("reload").onclick = reloadResults;
$("skip-link").onclick = focusGrid;
$("hide-annotated").onchange = toggleHideAnnotated;
$("tile-size").oninput = () => resizeTiles(0);
$("tile-size").value = localStorage.getItem("size") ?? $("tile-size").value;
resizeTiles(0);
