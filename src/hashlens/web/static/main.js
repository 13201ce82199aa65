// The entry point. The modules observe two states: the query (query.js) and the server's status (status.js).

import { annotateTile, confirmTiles } from "./annotate.js";
import "./chips.js";
import { $, createElement, setChildren } from "./dom.js";
import "./duplicates.js";
import "./filter-dialog.js";
import "./labeling-bar.js";
import "./progress.js";
import { startRouting } from "./query.js";
import { searchByItems } from "./search-box.js";
import { addTileListeners } from "./selection.js";
import "./shortcuts.js";
import "./sidebar.js";
import { onStatusChange, refreshStatus, status, statusError } from "./status.js";
import "./summary.js";
import "./uploads.js";
import { openViewer } from "./viewer.js";

addTileListeners({
  open: openViewer,
  like: (tile, { shiftKey }) => searchByItems([tile.item], { append: shiftKey }),
  invert: (tile) => annotateTile(tile, tile.doubt.label, !(tile.getDoubtValue() ?? tile.doubt.present)),
  confirm: (tile) => confirmTiles([tile]),
});

const firstStatus = new Promise(onStatusChange);
await refreshStatus();
if (!status) setChildren($("results-footer"), createElement("p", {}, statusError.message));
await firstStatus;
startRouting();
