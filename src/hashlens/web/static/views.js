// The views. Each is created from the query, and provides its texts and its entries, one batch at a time.
//
// An entry is {item}, optionally with a `doubt` or with the `group` of duplicates that contains it.
// `fetchBatches(shownItems)` omits the items that the list already has.

import { getJson, postJson } from "./api.js";
import { formatCount, formatPath, getBaseName, quoteText } from "./format.js";
import { query as currentQuery } from "./query.js";
import { buildFilterRequest, buildSearchRequest, hasFilter, hasTerms } from "./requests.js";
import { formatItemCount, getAnnotation, labels, resolveLabel, status } from "./status.js";

const BATCH_SIZE = 96;
const MAX_RESULTS = 10_000;
const MAX_SUGGESTIONS = 500;
const GROUPS_PER_BATCH = 24;

const toEntries = (items) => items.map((item) => ({ item }));

/** Return whether `item` is annotated for the active label; without one, for a keyword; without those, for any label. */
function isAnnotated(item, activeLabel, keywords = []) {
  const names = activeLabel ? [activeLabel] : keywords;
  if (!names.length) return item.labels.length + item.without.length > 0;
  return names.some((name) => getAnnotation(item, name) !== null);
}

/** Fetch a ranking with doubling `k`, and deduplicate it: a longer ranking need not start with the shorter one. */
async function* fetchRanking(fetchTop, maxCount, shownItems) {
  const seenNumbers = new Set(shownItems.map((item) => item.number));
  for (let k = BATCH_SIZE; ; k = Math.min(maxCount, 2 * k)) {
    const items = await fetchTop(k);
    const newItems = items.filter((item) => !seenNumbers.has(item.number));
    for (const item of newItems) seenNumbers.add(item.number);
    for (let start = 0; start < newItems.length; start += BATCH_SIZE)
      yield toEntries(newItems.slice(start, start + BATCH_SIZE));
    if (items.length < k || k === maxCount) return;
  }
}

function getEmptyAdvice(query) {
  if (query.hide) return "Turn off “Hide annotated” to see more.";
  return hasFilter(query) ? "Remove a filter." : "Remove a search term.";
}

function createBrowseView(query) {
  const { within, hide } = query;
  const directoryNames = within.map((path) => formatPath(getBaseName(path))).join(", ");
  const hint = status.takes_text
    ? "Type a word above to find it. Answer yes or no to the results, and the next page improves."
    : "Click to select, then name a label below and answer yes or no.";
  return {
    title: directoryNames || `${hasFilter(query) ? "Filtered" : "All"} ${status.has_pictures ? "images" : "items"}`,
    getHint: () => (status.items ? hint : ""),
    emptyNotice: status.items
      ? ["Nothing matches", getEmptyAdvice(query)]
      : ["The collection is empty", "Add images to its directory and run “hashlens index”."],
    canHideAnnotated: true,
    isItemHidden: hide ? isAnnotated : null,
    async *fetchBatches() {
      const [filter, n] = [buildFilterRequest(query), hide ? 5 * BATCH_SIZE : BATCH_SIZE];
      for (let items, after = ""; (items = await postJson("browse", { filter, after, n })).length;) {
        yield toEntries(items.filter((item) => !(hide && isAnnotated(item, currentQuery.label))));
        after = items.at(-1).path;
      }
    },
  };
}

function formatSearchTitle({ like, unlike, uploads, text, keywords, anyKeywords, exclude }) {
  const exampleCount = like.length + uploads.length;
  const singleExample = like[0]?.includes("@") ? "this region" : "this one";
  const parts = [
    exampleCount && `More like ${exampleCount === 1 ? singleExample : `these ${exampleCount}`}`,
    text && quoteText(text),
    ...keywords,
    anyKeywords.join(" or "),
    ...exclude.map((keyword) => `not ${keyword}`),
    unlike.length && `unlike ${formatCount(unlike.length, "example")}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

function createSearchView(query) {
  if (!hasTerms(query)) return createBrowseView(query);
  const fetchTop = (k) => postJson("search", { ...buildSearchRequest({ ...query, label: currentQuery.label }), k });
  const keywords = [...query.keywords, ...query.anyKeywords];
  return {
    title: formatSearchTitle(query),
    getHint: (label) =>
      label
        ? `Select those that show ${quoteText(label)} and answer no to the rest, or the misses and yes to the rest.`
        : "Name a label below to annotate these results.",
    emptyNotice: ["Nothing matches", getEmptyAdvice(query)],
    canHideAnnotated: true,
    isItemHidden: query.hide ? (item, label) => isAnnotated(item, label, keywords) : null,
    dependsOnModel: true,
    isRanked: true,
    fetchBatches: (shownItems) => fetchRanking(fetchTop, MAX_RESULTS, shownItems),
  };
}

function createSuggestionView({ about }) {
  const label = labels.has(resolveLabel(about)) ? resolveLabel(about) : "";
  return {
    title: label ? `Which of these show ${quoteText(label)}?` : "What to label next",
    getHint: () =>
      label
        ? "These annotations would improve the model most. Select those that do, and answer no to the rest."
        : "Labels for these would improve the model most. To work on one label, choose it in the list.",
    emptyNotice: ["Nothing is left to label", "Every image is annotated. Check “Looks wrong” for mistakes."],
    isItemHidden: label ? (item) => getAnnotation(item, label) !== null : null,
    dependsOnModel: true,
    fetchBatches: (shownItems) =>
      fetchRanking((n) => getJson("suggestions", { label, n }), MAX_SUGGESTIONS, shownItems),
  };
}

function createDoubtView() {
  return {
    title: "Labels that look wrong",
    getHint: () =>
      "Your other annotations contradict these, or their files have changed. Change the mistakes, and keep the others.",
    emptyNotice: ["No label looks wrong", "Check again after you have annotated more."],
    dependsOnModel: true,
    hasLabelPerTile: true,
    async *fetchBatches() {
      yield (await getJson("doubts", { n: MAX_SUGGESTIONS })).map((doubt) => ({ item: doubt.item, doubt }));
    },
  };
}

function createDuplicateView({ between }) {
  return {
    title: between.length ? `Duplicates between ${between.map(formatPath).join(" and ")}` : "Duplicates",
    getHint: () => "Select the copies that you do not need, and export their paths. Nothing is deleted here.",
    loadingText: `Comparing ${formatItemCount(status.items)}…`,
    emptyNotice: ["No duplicates", "No two images are near copies of each other."],
    isGrouped: true,
    async *fetchBatches() {
      const { groups, total } = await getJson("duplicates", { n: MAX_RESULTS, between });
      const truncationNote = total > groups.length ? ": “hashlens duplicates” lists them all" : "";
      this.footerText = `${formatCount(total, "group")}${truncationNote}.`;
      for (let start = 0; start < groups.length; start += GROUPS_PER_BATCH)
        yield groups.slice(start, start + GROUPS_PER_BATCH).flatMap((group) => group.map((item) => ({ item, group })));
    },
  };
}

const VIEW_FACTORIES = new Map([
  ["next", createSuggestionView],
  ["doubts", createDoubtView],
  ["duplicates", createDuplicateView],
]);

export const createView = (query) => (VIEW_FACTORIES.get(query.view) ?? createSearchView)(query);

/** Queries with the same key have the same tiles. */
export function getViewKey(query) {
  return JSON.stringify(
    query.view === "search" ? buildSearchRequest({ ...query, label: "" }) : [query.view, query.about, query.between],
  );
}
