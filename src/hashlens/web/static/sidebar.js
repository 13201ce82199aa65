// The sidebar: views, directories, labels with their counts, and the training state.

import { postJson } from "./api.js";
import { audits, formatMissingInterval, onAuditsChange } from "./audits.js";
import { $, createElement, createIcon, createIconButton, setChildren, setChildrenKeepingFocus } from "./dom.js";
import { formatNumber, formatPath, getBaseName, getParentPath } from "./format.js";
import { openLabelEditor } from "./label-editor.js";
import {
  EMPTY_FILTER,
  EMPTY_TERMS,
  getLinkAttributes,
  getViewChanges,
  navigateTo,
  onQueryChange,
  query,
} from "./query.js";
import { formatItemCount, labels, onStatusChange, refreshStatus, resolveLabel, status, statusError } from "./status.js";
import { showError } from "./toast.js";

const MAX_ALPHABETICAL_LABELS = 20; // more are sorted by count, since the search box finds a label by name

const renderedStates = new Map(); // by section, so that polling does not render an unchanged one

function hasChanged(section, ...state) {
  const previousState = renderedStates.get(section);
  renderedStates.set(section, JSON.stringify(state));
  return renderedStates.get(section) !== previousState;
}

function renderViewLinks() {
  const homeChanges = { ...EMPTY_TERMS, ...EMPTY_FILTER, view: "search", label: "", hide: "", minProbability: "" };
  Object.assign($("brand"), getLinkAttributes(homeChanges));
  for (const link of $("views").children) {
    const { view } = link.dataset;
    Object.assign(link, getLinkAttributes(getViewChanges(view)), { ariaCurrent: view === query.view ? "page" : null });
  }
}

function createLabelRow([name, { yes, no }]) {
  const changes = query.view === "next" ? { about: name } : { ...EMPTY_TERMS, view: "search", keywords: [name] };
  const estimate = audits?.get(name)?.estimate;
  const interval = estimate && formatMissingInterval(estimate);
  const title = `${name}: ${formatNumber(yes)} yes, ${formatNumber(no)} no${interval ? `, ${interval} missing` : ""}`;
  const link = createElement(
    "a",
    { ...getLinkAttributes({ ...changes, label: name }), title, "aria-current": name === resolveLabel(query.label) },
    createElement("span", {}, name),
    createElement("small.count", {}, formatNumber(yes), interval && createElement("small", {}, ` · ${interval}`)),
  );
  const editButton = createIconButton("edit", `Rename, merge or delete ${name}`, () => openLabelEditor(name));
  return createElement("li", {}, link, editButton);
}

function renderLabels() {
  if (!hasChanged("labels", status.labels, query, [...(audits ?? [])])) return;
  const emptyRow = createElement("li.empty", {}, "None yet. Select a few images, name a label below, and answer yes.");
  const rows = [...labels].sort(([, a], [, b]) => (labels.size > MAX_ALPHABETICAL_LABELS ? b.yes - a.yes : 0));
  setChildrenKeepingFocus($("labels"), rows.length ? rows.map(createLabelRow) : emptyRow);
  $("missing-heading").hidden = !audits?.size;
}

function createDirectoryRow(path, iconName) {
  const { within } = query;
  const attributes = { title: formatPath(path), "aria-current": within.includes(path) };
  const name = createElement("span", {}, formatPath(getBaseName(path)) || "All directories");
  const linkAttributes = getLinkAttributes({ view: "search", within: path ? [path] : [] });
  const addDirectory = () => navigateTo({ view: "search", within: [...within, path] });
  const canAdd = within.length > 0 && path && !within.some((other) => `${path}/`.startsWith(`${other}/`));
  return createElement(
    "li",
    {},
    createElement("a", { ...linkAttributes, ...attributes }, createIcon(iconName), name),
    canAdd && createIconButton("plus", `Also search ${formatPath(path)}`, addDirectory),
  );
}

/** List the selected directory's subdirectories or, if it has none or several are selected, its siblings. */
async function renderDirectories() {
  const { within } = query;
  if (!status.has_pictures || !hasChanged("directories", query, status.items_version)) return;
  const requestedState = renderedStates.get("directories");
  const selectedPath = within.at(-1) ?? "";
  const children = within.length > 1 ? [] : await postJson("folders", { within: selectedPath });
  const parent = children.length || !selectedPath ? selectedPath : getParentPath(selectedPath);
  const paths = parent === selectedPath ? children : await postJson("folders", { within: parent });
  if (renderedStates.get("directories") !== requestedState) return;
  setChildrenKeepingFocus(
    $("directories"),
    parent && [createDirectoryRow(getParentPath(parent), "left"), createDirectoryRow(parent, "directory")],
    paths.map((path) => createDirectoryRow(path, "directory")),
  );
  $("directories").classList.toggle("nested", Boolean(parent));
  $("directory-section").hidden = !parent && !paths.length;
}

function renderModelStatus() {
  const { training, failure } = status.model;
  $("collection-summary").textContent = `${formatPath(status.name)} · ${formatItemCount(status.items)}`;
  $("held-count").textContent = status.held ? formatNumber(status.held) : "";
  if (!hasChanged("model", statusError?.message, training, failure)) return;
  const retryTraining = () => postJson("train").then(refreshStatus, showError);
  const errorText = statusError?.message ?? (failure && `Training failed: ${failure}`);
  document.body.dataset.model = errorText ? "failed" : training ? "training" : "ready";
  setChildren(
    $("model-status"),
    createElement("span", {}, errorText || (training ? "Training in the background" : "Connected")),
    failure && !statusError && createElement("button", { onclick: retryTraining }, "Try again"),
  );
}

function setDrawerOpen(isOpen) {
  $("menu").ariaExpanded = isOpen;
  document.body.classList.toggle("drawer-open", isOpen);
}

$("menu").onclick = () => {
  setDrawerOpen($("menu").ariaExpanded !== "true");
  $("brand").focus();
};
$("drawer-backdrop").onclick = () => setDrawerOpen(false);
addEventListener("keydown", ({ key }) => key === "Escape" && setDrawerOpen(false));
onStatusChange(renderModelStatus);
onStatusChange(renderLabels);
onStatusChange(() => renderDirectories().catch(showError));
onAuditsChange(renderLabels);
onQueryChange(() => {
  setDrawerOpen(false);
  renderViewLinks();
  renderLabels();
  renderDirectories().catch(showError);
});
