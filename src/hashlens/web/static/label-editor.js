// The dialog that renames, merges and deletes a label. It asks for no confirmation, since each can be undone.

import { enqueueWrite, replaceLabelInQuery, sendChange, showChange } from "./changes.js";
import { $ } from "./dom.js";
import { formatNumber, normalizeLabel, quoteText } from "./format.js";
import { focusGrid } from "./grid.js";
import { buildUrl, navigateTo } from "./query.js";
import { labels, resolveLabel } from "./status.js";

const input = $("new-name");
let editedLabel;

export function openLabelEditor(label) {
  input.value = editedLabel = label;
  $("editor-title").textContent = `The label ${quoteText(label)}`;
  renderEditor();
  $("label-editor").showModal();
  input.select();
}

const isMergeTarget = (name) => resolveLabel(name) !== editedLabel && labels.has(resolveLabel(name));

function renderEditor() {
  const [newName, { yes, no }] = [normalizeLabel(input.value), labels.get(editedLabel)];
  const isMerge = isMergeTarget(newName);
  $("rename").textContent = isMerge ? "Merge" : "Rename";
  $("rename").disabled = !newName || newName === editedLabel;
  $("editor-hint").textContent = isMerge
    ? `${quoteText(newName)} exists, so the two are merged. This label's yes annotations are added to it, and its no annotations are dropped.`
    : `It has ${formatNumber(yes)} yes and ${formatNumber(no)} no. To merge it into another label, enter that name.`;
}

/** Send the change, and replace the label in the query by `newName`, or remove it if that is empty. */
function submitChange(route, body, newName) {
  const label = editedLabel;
  const isRename = newName && !isMergeTarget(newName);
  $("label-editor").close();
  focusGrid();
  enqueueWrite(async () => {
    const queryAfter = replaceLabelInQuery(label, isRename ? newName : resolveLabel(newName));
    const undoDetails = { queryBefore: replaceLabelInQuery(label, label), urlAfter: buildUrl(queryAfter) };
    if (isRename) Object.assign(undoDetails, { renamedFrom: label, renamedTo: newName });
    const change = await sendChange(route, { label, ...body }, { undoDetails });
    navigateTo(queryAfter, { replace: true });
    showChange(change);
  });
}

input.oninput = renderEditor;
input.form.onsubmit = () => submitChange("rename", { to: input.value }, normalizeLabel(input.value));
$("delete").onclick = () => submitChange("delete", {}, "");
$("cancel-edit").onclick = () => $("label-editor").close();
