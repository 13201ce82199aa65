// The line below the title: the result count, the probability cut-off, and notes about similar labels.

import { postJson } from "./api.js";
import { replaceLabelInQuery } from "./changes.js";
import { $, createElement, setChildren } from "./dom.js";
import { formatNumber, formatPercent, quoteText } from "./format.js";
import { onRender, results } from "./grid.js";
import { getLinkAttributes, navigateTo, query } from "./query.js";
import { buildThresholdRequest, getMinProbability, hasExamples, hasFilter, hasTerms, hasWords } from "./requests.js";
import { annotationState, formatItemCount, status } from "./status.js";

const CUT_OFFS = [0.1, 0.3, 0.5, 0.7, 0.9];
const RECOUNT_DELAY_MS = 400; // after an annotation, the next page is fetched first

const cutOffDivider = createElement("div.cut-off", { role: "presentation" });
let requestedQuery = null;
let requestedState = null;
let recountTimer;

function createCutOffSelect() {
  const current = getMinProbability(query);
  const createOption = (value) =>
    createElement("option", { value, selected: value === current ? "" : null }, formatPercent(value));
  const onchange = ({ target }) => navigateTo({ minProbability: target.value }, { replace: true });
  const values = [...new Set([...CUT_OFFS, current])].sort();
  return createElement("select", { "aria-label": "Probability cut-off", onchange }, values.map(createOption));
}

function createCountText({ item_count: itemCount, match_count: matchCount, is_truncated: isTruncated }) {
  const total = `${formatItemCount(itemCount)}${hasFilter(query) ? " in the filter" : ""}`;
  if (!hasTerms(query)) return `${total}.`;
  if (matchCount === null) return `${total}, most similar first. Similarity has no cut-off.`;
  const matches = `${isTruncated ? "Over " : ""}${formatNumber(matchCount)} ${matchCount === 1 ? "match" : "matches"}`;
  const qualifier = query.hide ? " not yet annotated" : "";
  return [createElement("b", {}, matches), `${qualifier} among ${total}, at `, createCutOffSelect(), " or more."];
}

function createSimilarLabelNote([word, names]) {
  const createLink = (name, index) => [
    index > 0 && " or ",
    createElement("a", getLinkAttributes(replaceLabelInQuery(word, name)), name),
  ];
  const text = `${quoteText(word)} is searched as a new word. To use your annotations, search for the label `;
  return createElement("p.note", {}, text, names.map(createLink), ".");
}

async function fetchSummary(state) {
  const summary = await postJson("search/summary", buildThresholdRequest(query)).catch(() => null);
  if (state !== requestedState) return;
  setChildren($("result-summary"), summary && createCountText(summary)); // the grid reports any error
  setChildren($("notes"), Object.entries(summary?.similar_labels ?? {}).map(createSimilarLabelNote));
}

function renderSummary() {
  const isSearch = query.view === "search" && !results.error && status.items > 0;
  const request = isSearch && JSON.stringify(buildThresholdRequest(query));
  const state = [request, annotationState, results.itemsVersion].join();
  if (state === requestedState) return;
  const isNewQuery = request !== requestedQuery;
  [requestedQuery, requestedState] = [request, state];
  clearTimeout(recountTimer);
  $("result-summary").hidden = !isSearch;
  if (isNewQuery) for (const id of ["result-summary", "notes"]) setChildren($(id));
  if (isSearch) recountTimer = setTimeout(() => fetchSummary(state), isNewQuery ? 0 : RECOUNT_DELAY_MS);
}

/** Mark where the probabilities fall below the cut-off. With examples, they are not in descending order. */
function renderCutOff() {
  const cutOff = getMinProbability(query);
  const isSorted = query.view === "search" && hasWords(query) && !hasExamples(query);
  const tiles = isSorted ? results.unhiddenTiles : [];
  const firstBelow = tiles[tiles.findLastIndex((tile) => tile.item.probability >= cutOff) + 1];
  if (!firstBelow) return cutOffDivider.remove();
  cutOffDivider.textContent = `Below the ${formatPercent(cutOff)} cut-off`;
  if (cutOffDivider.nextSibling !== firstBelow.element) firstBelow.element.before(cutOffDivider);
}

onRender(() => {
  if (!results.element.isConnected) return;
  renderSummary();
  renderCutOff();
});
