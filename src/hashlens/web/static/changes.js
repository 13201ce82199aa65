// The write queue and this tab's undo stack. Writes are queued, so they apply in the order of the key presses.

import { postJson } from "./api.js";
import { capitalizeText, makeLabelKey } from "./format.js";
import { reloadResults, renderResults, results } from "./grid.js";
import { buildUrl, navigateTo, query } from "./query.js";
import { refreshStatus, status } from "./status.js";
import { showError, showToast } from "./toast.js";
import { getToken } from "./token.js";

const MAX_UNDO_ENTRIES = 200;

let writeQueue = Promise.resolve();

export const enqueueWrite = (task) => (writeQueue = writeQueue.then(task).catch(showError));

// sessionStorage belongs to one tab and survives a reload. Change ids are only valid for the server that issued them.
const getStorageKey = () => `undo ${getToken()} ${status.name}`;
export const getUndoStack = () => JSON.parse(sessionStorage.getItem(getStorageKey()) ?? "[]");
const setUndoStack = (stack) => sessionStorage.setItem(getStorageKey(), JSON.stringify(stack.slice(-MAX_UNDO_ENTRIES)));

/** Return the query's label fields with `oldName` replaced by `newName`, or removed if that is empty. */
export function replaceLabelInQuery(oldName, newName) {
  const replaceName = (name) => (makeLabelKey(name) === makeLabelKey(oldName) ? newName : name);
  const replaceNames = (names) => names.map(replaceName).filter(Boolean);
  return {
    keywords: replaceNames(query.keywords),
    anyKeywords: replaceNames(query.anyKeywords),
    exclude: replaceNames(query.exclude),
    label: replaceName(query.label),
    about: replaceName(query.about),
  };
}

/**
 * Send a change and fetch the resulting state of `items`, by default all: the page shows only saved annotations.
 * `undoDetails` is kept for `revertChange`. The caller renders the results.
 */
export async function sendChange(route, body, { items, undoDetails } = {}) {
  const change = await postJson(`labels/${route}`, body);
  setUndoStack([...getUndoStack(), { ...change, ...undoDetails }]);
  await Promise.all([results.refreshItems(items), refreshStatus()]);
  return change;
}

export function showChange(change) {
  renderResults();
  showToast(capitalizeText(change.summary), { action: "Undo", onclick: () => undoChange(change.id) });
}

export async function revertChange(changeId) {
  const { queryBefore, urlAfter, renamedFrom, renamedTo } = getUndoStack().find(({ id }) => id === changeId) ?? {};
  const dropEntry = () => setUndoStack(getUndoStack().filter(({ id }) => id !== changeId));
  const change = await postJson("labels/undo", { change: changeId }).catch((error) => {
    if (error.status === 400) dropEntry(); // it was undone elsewhere, and must not block older entries
    throw error;
  });
  dropEntry();
  await Promise.all([results.refreshItems(), refreshStatus()]);
  if (urlAfter === buildUrl({})) navigateTo(queryBefore, { replace: true });
  else if (renamedTo) navigateTo(replaceLabelInQuery(renamedTo, renamedFrom), { replace: true });
  renderResults();
  return change;
}

/** Undo the given change or this tab's latest. Another client's change is only offered. */
export function undoChange(changeId) {
  enqueueWrite(async () => {
    const id = changeId ?? getUndoStack().at(-1)?.id;
    if (id === undefined) return offerLatestChange();
    const list = results;
    const change = await revertChange(id);
    showToast(`Undone: ${change.summary}`);
    const hasOmittedItems = list.view.hasLabelPerTile || (list.view.isItemHidden && list.initialChangeId >= change.id);
    if (hasOmittedItems && list === results) await reloadResults();
  });
}

function offerLatestChange() {
  const change = status.last_change;
  if (!change) return showToast("Nothing to undo.");
  const text = `This tab has nothing to undo. The latest change elsewhere is: ${change.summary}`;
  showToast(text, { action: "Undo that", onclick: () => undoChange(change.id) });
}
