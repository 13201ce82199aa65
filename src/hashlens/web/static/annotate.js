// The actions that annotate tiles. A value is true for positive, false for negative, or null for no annotation.

import { enqueueWrite, sendChange, showChange } from "./changes.js";
import { $ } from "./dom.js";
import { focusGrid, getVisibleTiles, results } from "./grid.js";
import { query } from "./query.js";
import { buildItemKey } from "./requests.js";
import { getTargetTiles, moveCursor, setSelected } from "./selection.js";
import { getAnnotatedBoxes, getAnnotation } from "./status.js";
import { showToast } from "./toast.js";

const MIN_PAGE_DISPLAY_MS = 700; // longer than a double click, and shorter than anyone needs to check a page

let nextRestAllowedAt = 0;

const getItems = (tiles) => tiles.map((tile) => tile.item);
const getNumbers = (tiles) => tiles.map((tile) => tile.item.number);

/** An annotation replaces the item's boxes for the label, so a positive repeats the existing ones. */
function getPositiveKeys(tiles, label, newBox) {
  return tiles.flatMap(({ item }) => {
    const boxes = [...getAnnotatedBoxes(item, label), newBox].filter(Boolean);
    return boxes.length ? boxes.map((box) => buildItemKey(item.number, box)) : item.number;
  });
}

async function sendValue(label, tiles, value, box) {
  const keys = value ? getPositiveKeys(tiles, label, box) : getNumbers(tiles);
  const [route, field] = value === null ? ["withdraw", "items"] : ["answer", value ? "yes" : "no"];
  const change = await sendChange(route, { label, [field]: keys }, { items: getItems(tiles) });
  for (const tile of tiles) tile.isReviewed = true;
  showChange(change);
}

export const annotateTile = (tile, label, value, box) => enqueueWrite(() => sendValue(label, [tile], value, box));

function promptForLabel() {
  $("viewer").close(); // the label input is behind it
  showToast("First name the label: choose one, or type a new one.");
  $("label-input").focus();
}

export function annotateTargets(value, tiles = getTargetTiles(), box) {
  if (!tiles.length) return showToast("First select some images: click them, or use the arrows and Space.");
  const tilesByLabel = Map.groupBy(tiles, (tile) => tile.doubt?.label ?? query.label);
  if (tilesByLabel.has("")) return promptForLabel();
  if (value !== null && !results.selectedTiles.length && !$("viewer").open) moveCursor({ key: "ArrowRight" });
  setSelected(tiles, false);
  for (const [label, labelTiles] of tilesByLabel) {
    const restoreSelection = (error) => {
      setSelected(labelTiles, true); // so that a retry is one key press
      throw error;
    };
    enqueueWrite(() => sendValue(label, labelTiles, value, box).catch(restoreSelection));
  }
}

/** Store that these tiles' suspect or held annotations are correct. */
export function confirmTiles(tiles = getTargetTiles()) {
  const tilesByLabel = Map.groupBy(
    tiles.filter((tile) => tile.doubt),
    (tile) => tile.doubt.label,
  );
  for (const [label, labelTiles] of tilesByLabel) {
    enqueueWrite(async () => {
      const change = await sendChange("confirm", { label, items: getNumbers(labelTiles) });
      for (const tile of labelTiles) tile.doubt.isConfirmed = true;
      showChange(change);
    });
  }
}

/** Give `value` to the visible unannotated tiles and its opposite to the selection, then show the next page. */
export function annotateRest(value) {
  const [list, { label }, selectedTiles, visibleTiles] = [results, query, results.selectedTiles, getVisibleTiles()];
  if ($("rest").hidden || performance.now() < nextRestAllowedAt || !visibleTiles.length) return;
  if (!label) return promptForLabel();
  const isAtTop = visibleTiles[0] === list.unhiddenTiles[0];
  const loadedTiles = visibleTiles.filter((tile) => tile.isLoaded && !tile.isSelected);
  nextRestAllowedAt = Infinity;
  enqueueWrite(async () => {
    const rest = loadedTiles.filter((tile) => getAnnotation(tile.item, label) === null);
    const [positives, negatives] = value ? [rest, selectedTiles] : [selectedTiles, rest];
    const [yes, no] = [getPositiveKeys(positives, label), getNumbers(negatives)];
    // The server checks `if_unannotated` again, since another client may have annotated some of the rest.
    const body = { label, yes, no, if_unannotated: getNumbers(rest) };
    const items = getItems([...selectedTiles, ...rest]);
    const change = items.length > 0 && (await sendChange("answer", body, { items }));
    if (change && list.view.dependsOnModel) await list.rerankAfter(visibleTiles.at(-1));
    setSelected(selectedTiles, false);
    if (change) showChange(change);
    if (list !== results) return;
    if (list.view.isItemHidden && isAtTop) scrollTo(0, 0);
    else list.getAdjacentTile(visibleTiles.at(-1), 1)?.element.scrollIntoView({ block: "start" });
    focusGrid();
  }).then(() => (nextRestAllowedAt = performance.now() + MIN_PAGE_DISPLAY_MS));
}
