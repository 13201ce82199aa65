// The bar below the grid: the label being annotated, its counts, and the annotation buttons.

import { annotateRest, annotateTargets } from "./annotate.js";
import { attachAutocomplete, createOptionContent, findMatchingLabels } from "./autocomplete.js";
import { getUndoStack, undoChange } from "./changes.js";
import { $, createIcon, ignoreRepeatedClicks, setChildren } from "./dom.js";
import { formatNumber, formatPercent, quoteText } from "./format.js";
import { focusGrid, getVisibleTiles, onRender, reloadResults, results } from "./grid.js";
import { navigateTo, onQueryChange, query } from "./query.js";
import { clearSelection } from "./selection.js";
import { labels, onStatusChange, resolveLabel, status } from "./status.js";

const input = $("label-input");

function getLabelOptions(text) {
  const createOption = (label, iconName, caption) => ({
    content: createOptionContent(iconName, caption, label),
    onSelect() {
      input.value = label;
      input.blur();
      focusGrid();
    },
  });
  const name = resolveLabel(text);
  const options = findMatchingLabels(text).map((label) => createOption(label, "tag", label));
  if (name && !labels.has(name)) options.push(createOption(name, "plus", `New label ${quoteText(name)}`));
  return options;
}

function commitLabelInput() {
  const label = resolveLabel(input.value);
  if (label === query.label) return;
  const canReload = !results.selectedTiles.length; // reloading clears the selection
  navigateTo({ label, about: query.about && canReload ? label : query.about }, { replace: true });
  if (canReload && query.hide && results.view.canHideAnnotated) reloadResults();
}

function formatCounts({ yes, no, recent_yes_rate: rate }) {
  return `${formatNumber(yes)} yes · ${formatNumber(no)} no · ${formatPercent(rate)} yes lately`;
}

function renderBar() {
  if (!results) return;
  const [selectedCount, counts] = [results.selectedTiles.length, labels.get(resolveLabel(query.label))];
  const { hasLabelPerTile, isGrouped } = results.view;
  const lastOwnChange = getUndoStack().at(-1);
  $("labeling-bar").classList.toggle("inactive", !results.tiles.length && Boolean(results.error || !status.items));
  $("labeling-bar").classList.toggle("has-selection", selectedCount > 0);
  $("label-counts").textContent = counts ? formatCounts(counts) : "A new label";
  $("label-counts").hidden = Boolean(hasLabelPerTile || selectedCount || !query.label);
  $("label-field").hidden = Boolean(hasLabelPerTile);
  $("rest").hidden = Boolean(hasLabelPerTile || isGrouped);
  $("select-smaller").hidden = !(isGrouped && results.tiles.length && status.has_pictures);
  $("clear-selection").hidden = !selectedCount;
  setChildren($("clear-selection"), `${formatNumber(selectedCount)} selected`, createIcon("cross"));
  $("undo").disabled = !status.last_change;
  $("undo").title = lastOwnChange ? `Undo ${lastOwnChange.summary}: Z` : "This tab has nothing to undo";
}

/** Outline the visible tiles in the color of `valueName`: "positive", "negative", or null for no outline. */
function outlineVisibleTiles(valueName) {
  const outlinedTiles = new Set(valueName ? getVisibleTiles() : []);
  $("results").style.setProperty("--rest-color", `var(--${valueName ?? "negative"})`);
  for (const tile of results.tiles) tile.element.classList.toggle("in-viewport", outlinedTiles.has(tile));
}

attachAutocomplete(input, getLabelOptions);
input.addEventListener("focus", () => input.select());
input.addEventListener("keydown", ({ key }) => key === "Escape" && (input.value = query.label));
input.addEventListener("blur", commitLabelInput);
for (const valueName of ["positive", "negative"]) {
  $(`annotate-${valueName}`).onclick = ignoreRepeatedClicks(() => annotateTargets(valueName === "positive"));
  $(`rest-${valueName}`).onclick = ignoreRepeatedClicks(() => {
    outlineVisibleTiles(null);
    annotateRest(valueName === "positive");
  });
  $(`rest-${valueName}`).onpointerenter = () => outlineVisibleTiles(valueName);
  $(`rest-${valueName}`).onpointerleave = () => outlineVisibleTiles(null);
}
$("undo").onclick = () => undoChange();
$("clear-selection").onclick = clearSelection;
onQueryChange(() => (input.value = query.label));
onRender(renderBar);
onStatusChange(renderBar);
