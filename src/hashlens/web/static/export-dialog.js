// The dialog that exports the selection or, without one, all matches.

import { downloadFile, postJson } from "./api.js";
import { $ } from "./dom.js";
import { formatPercent } from "./format.js";
import { results } from "./grid.js";
import { query } from "./query.js";
import { buildThresholdRequest, getMinProbability, hasFilter, hasWords } from "./requests.js";
import { formatItemCount, status } from "./status.js";
import { showError } from "./toast.js";

let lastRequestId = 0;

/** Return the body of /api/exports and its description. */
function buildExportRequest() {
  const listTiles = (tiles) => ({ items: tiles.map((tile) => tile.item.number) });
  const { view, selectedTiles, unhiddenTiles } = results;
  if (selectedTiles.length) return [listTiles(selectedTiles), "your selection"];
  if (query.view !== "search") return [listTiles(unhiddenTiles), "all that this view has shown"];
  // Hiding the annotated is a way to find more, and must not drop those already found from the export.
  if (hasWords(query))
    return [
      buildThresholdRequest({ ...query, hide: "" }),
      `all matches at ${formatPercent(getMinProbability(query))} or more`,
    ];
  if (view.isRanked)
    return [listTiles(unhiddenTiles), "the results so far. Similarity has no cut-off: scroll for more, or select some"];
  return [buildThresholdRequest(query), hasFilter(query) ? "all that pass the filter" : "the whole collection"];
}

function setExportId(exportId) {
  for (const format of ["zip", "paths"]) {
    $(`export-${format}`).disabled = !exportId;
    $(`export-${format}`).onclick = () => downloadFile(`exports/${exportId}/${format}`).catch(showError);
  }
  if (exportId) $(status.has_pictures ? "export-zip" : "export-paths").focus();
}

export async function openExportDialog() {
  const [[request, description], requestId] = [buildExportRequest(), ++lastRequestId];
  $("export-zip").hidden = !status.has_pictures;
  $("export-summary").textContent = "Counting…";
  setExportId(null);
  $("export-dialog").showModal();
  const { id, count, message } = await postJson("exports", request).catch((error) => error);
  if (requestId !== lastRequestId) return;
  const suffix = request.unjudged ? ", except the annotated" : "";
  $("export-summary").textContent = message ?? `${formatItemCount(count)}: ${description}${suffix}.`;
  setExportId(count ? id : null);
}

$("export").onclick = openExportDialog;
$("export-labels").onclick = () => downloadFile("labels/export").catch(showError);
