// Keyboard shortcuts. One table defines both the bindings and the help dialog.

import { annotateRest, annotateTargets, confirmTiles } from "./annotate.js";
import { undoChange } from "./changes.js";
import { $, createElement, setChildren } from "./dom.js";
import { openExportDialog } from "./export-dialog.js";
import { focusGrid, reloadResults, resizeTiles, results, toggleHideAnnotated } from "./grid.js";
import { getViewChanges, navigateTo } from "./query.js";
import { searchByItems } from "./search-box.js";
import { clearSelection, getTargetTiles, moveCursor, selectVisible, toggleSelected } from "./selection.js";
import { interceptCharacter, runHeldShortcuts } from "./typing.js";
import { annotateViewed, openViewer, selectedBox, viewAdjacentTile, viewedTile } from "./viewer.js";

const ARROW_KEYS = ["ArrowLeft", "ArrowUp", "ArrowDown", "ArrowRight"];
const KEY_NAMES = { ArrowLeft: "←", ArrowUp: "↑", ArrowDown: "↓", ArrowRight: "→", " ": "Space", Escape: "Esc" };
const VIEW_NAMES = ["search", "next", "doubts", "duplicates"];

const openHelp = () => $("shortcut-dialog").showModal();
const searchByTargets = (options) =>
  searchByItems(
    getTargetTiles().map((tile) => tile.item),
    options,
  );
const searchByViewed = (options) => searchByItems([viewedTile.item], { ...options, box: selectedBox });
const NEGATIVE_EXAMPLE = { append: true, field: "unlike" };

// [keys, description, handler in the grid, handler in the viewer]
const SECTIONS = {
  "Move and select": [
    [ARROW_KEYS, "Move; with Shift, select", moveCursor, ({ key }) => viewAdjacentTile(/Left|Up/.test(key) ? -1 : 1)],
    [[" "], "Select; with Shift, a range", (event) => toggleSelected(results.cursor, event)],
    [["a"], "Select all on the screen", selectVisible],
    [["Escape"], "Select none", clearSelection],
    [["Enter"], "Large view", () => openViewer(results.cursor)],
    [["+", "-"], "Larger, smaller thumbnails", ({ key }) => resizeTiles(key === "+" ? 1 : -1)],
  ],
  Annotate: [
    [["l"], "Name the label", () => $("label-input").focus()],
    [["y"], "Yes", () => annotateTargets(true), () => annotateViewed(true, { advance: true })],
    [["n"], "No", () => annotateTargets(false), () => annotateViewed(false, { advance: true })],
    [["r"], "Yes to the selected, no to the rest", () => annotateRest(false)],
    [["t"], "No to the selected, yes to the rest", () => annotateRest(true)],
    [["k"], "Keep a label that looks wrong", () => confirmTiles()],
    [["x"], "Remove the annotation", () => annotateTargets(null), () => annotateViewed(null)],
    [["z"], "Undo", () => undoChange(), () => undoChange()],
  ],
  Search: [
    [["/"], "Search box", () => $("search-input").focus()],
    [
      ["m"],
      "More like this; with Shift, add it",
      ({ shiftKey }) => searchByTargets({ append: shiftKey }),
      ({ shiftKey }) => searchByViewed({ append: shiftKey }),
    ],
    [["u"], "Fewer like this", () => searchByTargets(NEGATIVE_EXAMPLE), () => searchByViewed(NEGATIVE_EXAMPLE)],
    [["h"], "Hide or show the annotated", toggleHideAnnotated],
    [["g"], "Search again", reloadResults],
    [["e"], "Export", openExportDialog],
    [["1", "2", "3", "4"], "The four views", ({ key }) => navigateTo(getViewChanges(VIEW_NAMES[key - 1]))],
    [["?"], "This list", openHelp],
  ],
};

const handlersByKey = new Map(
  Object.values(SECTIONS)
    .flat()
    .flatMap(([keys, , ...handlers]) => keys.map((key) => [key, handlers])),
);

addEventListener("keydown", (event) => {
  const { target, ctrlKey, metaKey, altKey, repeat } = event;
  const isCharacter = event.key.length === 1;
  const key = isCharacter ? event.key.toLowerCase() : event.key;
  if (!results || event.defaultPrevented || altKey || document.querySelector("dialog[open]:not(#viewer)")) return;
  if (target.matches("select, input:not([type=checkbox], [type=range])")) {
    if (key !== "Escape" && (key !== "Enter" || target.value)) return;
    target.blur();
    return focusGrid();
  }
  const hasModifier = ctrlKey || metaKey;
  if ((hasModifier && (key !== "z" || event.shiftKey)) || key === "Shift") return;
  const handler = handlersByKey.get(key)?.[$("viewer").open ? 1 : 0];
  // Auto-repeat must not annotate page after page.
  if (repeat && !ARROW_KEYS.includes(key)) return handler && event.preventDefault();
  const runShortcut = handler && (() => handler(event));
  if (isCharacter && !hasModifier && !$("viewer").open && interceptCharacter(event, runShortcut))
    return event.preventDefault();
  runHeldShortcuts();
  const isControlKey =
    key === " " || key === "Enter" ? !target.matches(".tile") : target.matches("[type=range]") && !isCharacter;
  if (!runShortcut || isControlKey) return; // buttons, links and sliders keep their own keys
  event.preventDefault();
  runShortcut();
});

function createHelpSection([title, shortcuts]) {
  const createKey = (key) => createElement("kbd", {}, KEY_NAMES[key] ?? key[0].toUpperCase() + key.slice(1));
  const rows = shortcuts.map(([keys, description]) => [
    createElement("dt", {}, keys.map(createKey)),
    createElement("dd", {}, description),
  ]);
  return createElement("section", {}, createElement("h3", {}, title), createElement("dl", {}, rows));
}

setChildren($("shortcut-table"), Object.entries(SECTIONS).map(createHelpSection));
$("show-shortcuts").onclick = openHelp;
