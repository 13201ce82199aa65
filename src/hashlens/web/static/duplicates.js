// The controls of the view "duplicates": the pair of directories to compare, and selecting the smaller copies.

import { postJson } from "./api.js";
import { $, createElement, setChildren } from "./dom.js";
import { renderResults, results } from "./grid.js";
import { navigateTo, onQueryChange, query } from "./query.js";
import { status } from "./status.js";
import { showError } from "./toast.js";

const directoryInputs = [...$("between").querySelectorAll("input")];

const countPixels = ({ width, height }) => (width ?? 0) * (height ?? 0);
const compareSizes = (a, b) => countPixels(b) - countPixels(a) || b.bytes - a.bytes;

/** In each group, select all but the copy with the most pixels. The file size breaks a tie. */
async function selectSmallerCopies() {
  const list = results;
  while (!list.isComplete) await list.loadBatch();
  for (const [group, tiles] of Map.groupBy(list.tiles, (tile) => tile.group)) {
    const [largest] = group.toSorted(compareSizes);
    for (const tile of tiles) tile.isSelected = tile.item.number !== largest.number;
  }
  renderResults();
}

async function renderDirectoryInputs() {
  const directories = query.view === "duplicates" && status.has_pictures ? await postJson("folders") : [];
  $("between").hidden = !directories.length || query.view !== "duplicates";
  setChildren(
    $("between-directories"),
    directories.map((value) => createElement("option", { value })),
  );
  directoryInputs.forEach((input, index) => (input.value = query.between[index] ?? ""));
}

$("select-smaller").onclick = selectSmallerCopies;
$("between").onchange = () => {
  const between = directoryInputs.map(({ value }) => value).filter(Boolean);
  if (between.length !== 1) navigateTo({ between });
};
onQueryChange(() => renderDirectoryInputs().catch(showError));
