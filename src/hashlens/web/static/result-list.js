// The tiles of one query, loaded in batches as the user scrolls.

import { postJson } from "./api.js";
import { createElement } from "./dom.js";
import { status } from "./status.js";
import { Tile } from "./tile.js";

const LOOKUP_BATCH_SIZE = 5000;

export class ResultList {
  tiles = [];
  cursor = null; // the one tile that is a tab stop
  scrollPosition = 0;
  isComplete = false;
  error = null;
  #batches;
  #pendingLoad = null;

  constructor(view) {
    this.view = view;
    this.itemsVersion = status.items_version;
    this.initialChangeId = this.rankedChangeId = status.last_change?.id ?? 0;
    this.element = createElement(view.isGrouped ? "div.groups" : "div", {
      role: "grid",
      "aria-labelledby": "title",
      "aria-multiselectable": true,
    });
    this.#batches = view.fetchBatches([]);
  }

  get unhiddenTiles() {
    return this.tiles.filter((tile) => !tile.isHidden);
  }

  get selectedTiles() {
    return this.tiles.filter((tile) => tile.isSelected);
  }

  get isLoading() {
    return this.#pendingLoad !== null;
  }

  /** Append the next batch. Concurrent callers share one request. */
  loadBatch() {
    return (this.#pendingLoad ??= this.#fetchBatch().finally(() => (this.#pendingLoad = null)));
  }

  async #fetchBatch() {
    try {
      const { value: entries = [], done } = await this.#batches.next();
      this.isComplete = done;
      for (const entry of entries) this.#appendTile(new Tile(entry));
    } catch (error) {
      [this.isComplete, this.error] = [true, error];
    }
  }

  /** Replace the tiles after `lastTile` with the current ranking. Selected and hidden tiles are kept. */
  async rerankAfter(lastTile) {
    while (this.isLoading) await this.#pendingLoad;
    const lastIndex = this.tiles.indexOf(lastTile);
    const isKept = (tile, index) => index <= lastIndex || tile.isSelected || tile.isHidden;
    const keptTiles = new Set(this.tiles.filter(isKept));
    const staleTiles = new Set(this.tiles).difference(keptTiles);
    this.#batches = this.view.fetchBatches([...keptTiles].map((tile) => tile.item));
    this.rankedChangeId = status.last_change?.id ?? 0;
    await this.loadBatch(); // the stale tiles stay until now, so that the page does not shrink and scroll
    for (const tile of staleTiles) tile.element.remove();
    this.tiles = this.tiles.filter((tile) => !staleTiles.has(tile));
    if (staleTiles.has(this.cursor)) this.setCursor(null);
  }

  #appendTile(tile) {
    const startsGroup = !this.tiles.length || this.tiles.at(-1).group !== tile.group;
    if (startsGroup) this.element.append(createElement("div.tiles", { role: "row" }));
    this.element.lastElementChild.append(tile.element);
    this.tiles.push(tile);
  }

  render(activeLabel) {
    const hadFocus = this.element.contains(document.activeElement);
    for (const tile of this.tiles) {
      const isHidden = Boolean(this.view.isItemHidden?.(tile.item, activeLabel) || tile.doubt?.isConfirmed);
      if (isHidden !== tile.isHidden) [tile.element.hidden, tile.isSelected] = [isHidden, false];
      tile.render(activeLabel);
    }
    if (this.cursor && !this.cursor.isHidden) return;
    this.setCursor(this.getAdjacentTile(this.cursor, 1) ?? this.unhiddenTiles.at(-1));
    if (hadFocus) this.cursor?.element.focus({ preventScroll: true });
  }

  /** Return the nearest unhidden tile after (`step` 1) or before (`step` -1) `tile`. */
  getAdjacentTile(tile, step) {
    const index = this.tiles.indexOf(tile);
    const isUnhidden = (other) => !other.isHidden;
    return step > 0 ? this.tiles.slice(index + 1).find(isUnhidden) : this.tiles.slice(0, index).findLast(isUnhidden);
  }

  setCursor(tile) {
    if (this.cursor) this.cursor.element.tabIndex = -1;
    this.cursor = tile ?? null;
    if (this.cursor) this.cursor.element.tabIndex = 0;
  }

  /** Fetch the annotations of `items` again, and of identical files, which share annotations. */
  async refreshItems(items = this.tiles.map((tile) => tile.item)) {
    const versions = new Set(items.map((item) => item.version));
    const staleTiles = this.tiles.filter((tile) => versions.has(tile.item.version));
    for (let start = 0; start < staleTiles.length; start += LOOKUP_BATCH_SIZE) {
      const batch = staleTiles.slice(start, start + LOOKUP_BATCH_SIZE);
      const currentItems = await postJson("lookup", { items: batch.map((tile) => tile.item.number) });
      const itemsByNumber = new Map(currentItems.map((item) => [item.number, item]));
      for (const tile of batch) tile.item = { ...tile.item, ...itemsByNumber.get(tile.item.number) };
    }
  }
}
