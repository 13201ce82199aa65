// Selection of tiles and cursor movement, by pointer and keyboard.

import { $, ignoreRepeatedClicks } from "./dom.js";
import { focusGrid, getVisibleTiles, renderResults, results } from "./grid.js";

// The cursor is shown, and is a target of shortcuts, only after keyboard navigation.
const NAVIGATION_KEY = /^(Arrow.*|Tab|Enter|Escape| )$/;
const MAX_TILES_PER_ROW = 40;

let rangeAnchor = null;

const findTile = (node) => node.closest(".tile")?.tile;

/** Return the tiles that an action applies to: the selection or, without one, the cursor. */
export function getTargetTiles() {
  const focusedTile = $("results").classList.contains("with-cursor") && findTile(document.activeElement);
  return results.selectedTiles.length ? results.selectedTiles : focusedTile ? [focusedTile] : [];
}

export function setSelected(tiles, isSelected) {
  for (const tile of tiles) tile.isSelected = isSelected;
  renderResults();
}

export function toggleSelected(tile, { shiftKey }) {
  const tiles = results.unhiddenTiles;
  const [first, last] = [rangeAnchor, tile].map((end) => tiles.indexOf(end)).sort((a, b) => a - b);
  if (shiftKey && first >= 0) setSelected(tiles.slice(first, last + 1), rangeAnchor.isSelected);
  else setSelected([tile], !tile.isSelected);
  rangeAnchor = tile;
}

export const selectVisible = () => setSelected(getVisibleTiles(), true);
export const clearSelection = () => setSelected(results.selectedTiles, false);

function findNeighbor(origin, key) {
  if (key === "ArrowLeft" || key === "ArrowRight") return results.getAdjacentTile(origin, key === "ArrowLeft" ? -1 : 1);
  const tiles = results.unhiddenTiles;
  const index = tiles.indexOf(origin);
  const getBounds = (tile) => tile.element.getBoundingClientRect();
  const candidates = key === "ArrowDown" ? tiles.slice(index) : tiles.slice(0, index).reverse();
  const rowStart = candidates.findIndex((tile) => getBounds(tile).top !== getBounds(origin).top);
  if (rowStart < 0) return null;
  const getOffset = (tile) => Math.abs(getBounds(tile).left - getBounds(origin).left);
  return candidates
    .slice(rowStart, rowStart + MAX_TILES_PER_ROW)
    .filter((tile) => getBounds(tile).top === getBounds(candidates[rowStart]).top)
    .reduce((nearest, tile) => (getOffset(tile) < getOffset(nearest) ? tile : nearest));
}

export function moveCursor({ key, shiftKey }) {
  const origin = findTile(document.activeElement);
  if (!origin || !getVisibleTiles().includes(origin)) return focusGrid();
  const destination = findNeighbor(origin, key);
  if (!destination) return;
  destination.element.focus({ preventScroll: true });
  destination.element.scrollIntoView({ block: "nearest" });
  if (!shiftKey) return;
  [rangeAnchor, origin.isSelected] = [origin, true];
  toggleSelected(destination, { shiftKey });
}

/** `handlers` maps each `data-action` to a function of the tile and the event. */
export function addTileListeners(handlers) {
  $("results").addEventListener("click", (event) => {
    const [tile, action] = [findTile(event.target), event.target.closest("[data-action]")?.dataset.action];
    // After a button's action, another tile may be under the pointer for the second click of a double click.
    if (action) ignoreRepeatedClicks(() => handlers[action](tile, event))(event);
    else if (tile) toggleSelected(tile, event);
  });
  $("results").addEventListener("dblclick", ({ target }) => {
    if (findTile(target) && !target.closest("button")) handlers.open(findTile(target));
  });
}

$("results").addEventListener("focusin", ({ target }) => {
  if (results.element.isConnected) results.setCursor(findTile(target));
});
addEventListener("pointerdown", () => $("results").classList.remove("with-cursor"), true);
addEventListener("keydown", ({ key }) => NAVIGATION_KEY.test(key) && $("results").classList.add("with-cursor"), true);
