// The viewer: one tile's large image, on which the user can drag a box, beside its details.

import { annotateTargets } from "./annotate.js";
import { getJson, loadLargeImage } from "./api.js";
import { $, createElement, setChildren } from "./dom.js";
import { formatPath } from "./format.js";
import { loadMore, onRender, results } from "./grid.js";
import { openOverlay, query } from "./query.js";
import { RegionLayer } from "./regions.js";
import { getAnnotatedBoxes, status } from "./status.js";
import { renderDetails } from "./viewer-details.js";

export let viewedTile = null;
export let selectedBox = null;
let details = null; // the response of /api/items/N
let describedItem = null; // the item whose details were requested; a write replaces a tile's item
let regionLayer = null;

export const getViewedLabel = () => viewedTile.doubt?.label ?? query.label;

function drawBoxes(box = selectedBox) {
  const annotated = getAnnotatedBoxes(viewedTile.item, getViewedLabel());
  regionLayer?.drawBoxes({ match: [!box && !annotated.length && viewedTile.item.box], annotated, selected: [box] });
}

export function selectBox(box) {
  selectedBox = box;
  drawBoxes();
  renderDetails({ ...details, ...viewedTile.item });
}

async function showImage(tile) {
  const showText = (text) => setChildren($("viewer-image"), createElement("p", {}, text));
  if (!status.has_pictures) return showText(formatPath(tile.item.path));
  setChildren($("viewer-image"));
  const image = await loadLargeImage(tile.item, "high").catch((error) => error);
  if (viewedTile !== tile) return;
  if (image instanceof Error) return showText(image.message);
  regionLayer = new RegionLayer(image);
  regionLayer.enableDragging(drawBoxes, selectBox);
  setChildren($("viewer-image"), image, regionLayer.element);
  drawBoxes();
}

export function openViewer(tile) {
  [viewedTile, details, regionLayer] = [tile, null, null];
  const nextTile = results.getAdjacentTile(tile, 1);
  showImage(tile);
  if (nextTile && status.has_pictures) loadLargeImage(nextTile.item).catch(() => {}); // a prefetch into the HTTP cache
  if (!nextTile && !results.isComplete) loadMore();
  selectBox(null);
  fetchDetails();
  openOverlay($("viewer"));
}

export function viewAdjacentTile(step) {
  const tile = results.getAdjacentTile(viewedTile, step);
  if (tile) openViewer(tile);
}

/** Annotate the viewed tile, with the selected box if there is one. Without a box, `advance` shows the next tile. */
export function annotateViewed(value, { advance = false } = {}) {
  if (status.has_pictures && !regionLayer) return; // the image has not been shown
  const box = selectedBox;
  annotateTargets(value, [viewedTile], box);
  selectBox(null);
  if (advance && !box && value !== null && $("viewer").open) viewAdjacentTile(1);
}

async function fetchDetails() {
  const item = (describedItem = viewedTile.item);
  $("previous").disabled = !results.getAdjacentTile(viewedTile, -1);
  $("next").disabled = !results.getAdjacentTile(viewedTile, 1) && results.isComplete;
  const response = await getJson(`items/${item.number}`).catch(() => ({ predicted: null })); // the image shows the error
  if (item !== describedItem) return;
  details = response;
  selectBox(selectedBox);
}

$("previous").onclick = () => viewAdjacentTile(-1);
$("next").onclick = () => viewAdjacentTile(1);
$("viewer").addEventListener("close", () => document.activeElement === $("label-input") || viewedTile.element.focus());
onRender(() => $("viewer").open && viewedTile.item !== describedItem && fetchDetails());
