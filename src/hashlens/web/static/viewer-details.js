// The viewer's side panel: the item's attributes, annotations and predictions, and the actions on it.

import { annotateTile } from "./annotate.js";
import { downloadFile } from "./api.js";
import { $, createButton, createElement, createIconButton, createMeter, setChildrenKeepingFocus } from "./dom.js";
import { ignoreRepeatedClicks } from "./dom.js";
import { formatFileSize, formatPath, formatPixelSize, formatProbability } from "./format.js";
import { getBaseName, getParentPath, quoteText } from "./format.js";
import { EMPTY_TERMS, getLinkAttributes, query } from "./query.js";
import { hasTerms } from "./requests.js";
import { searchByItems } from "./search-box.js";
import { getAnnotation, status } from "./status.js";
import { showError } from "./toast.js";
import { annotateViewed, getViewedLabel, selectBox, selectedBox, viewedTile } from "./viewer.js";

const MAX_PREDICTIONS = 8;

/** The next row takes a row's position once it is annotated, so a double click would annotate both. */
function createAnnotateButton(iconName, title, label, value) {
  return createIconButton(
    iconName,
    title,
    ignoreRepeatedClicks(() => annotateTile(viewedTile, label, value)),
  );
}

function createAnnotationList(item) {
  const createTag = (label, className, text) =>
    createElement(`span.tag.${className}`, {}, text, createAnnotateButton("cross", `Remove ${text}`, label, null));
  const tags = [
    ...item.labels.map((label) => createTag(label, "positive", label)),
    ...item.without.map((label) => createTag(label, "negative", `not ${label}`)),
  ];
  return tags.length ? createElement("div.tags", {}, tags) : createElement("p", {}, "None yet.");
}

function createPredictionRow([label, probability]) {
  return createElement(
    "li",
    {},
    createElement("span", {}, label),
    createMeter(probability),
    createElement("small", {}, formatProbability(probability)),
    createAnnotateButton("check", `Yes to ${label}`, label, true),
    createAnnotateButton("cross", `No to ${label}`, label, false),
  );
}

function createPredictionList(item) {
  if (item.predicted === undefined) return createElement("p", {}, "…");
  const rows = Object.entries(item.predicted ?? {})
    .filter(([label]) => getAnnotation(item, label) === null)
    .sort((a, b) => b[1] - a[1])
    .slice(0, MAX_PREDICTIONS)
    .map(createPredictionRow);
  return rows.length ? createElement("ul.predicted", {}, rows) : createElement("p", {}, "No other label is likely.");
}

function createAttributes(item) {
  const directory = status.has_pictures ? getParentPath(item.path) : "";
  const linkAttributes = getLinkAttributes({ ...EMPTY_TERMS, view: "search", within: [directory] });
  const captureTime = item.capture_time?.slice(0, 16).replace("T", " ");
  const attributes = [formatPixelSize(item), item.bytes && formatFileSize(item.bytes), captureTime, item.camera];
  const directoryLink = directory && createElement("a", linkAttributes, formatPath(directory));
  return [
    directory && createElement("p", {}, directoryLink, formatPath(item.path.slice(directory.length))),
    createElement("p", {}, attributes.filter(Boolean).join(" · ")),
  ];
}

function createQuestion(item, label) {
  const createValueButton = (value, iconName, text) =>
    Object.assign(
      createButton(iconName, text, () => annotateViewed(value), text[0]),
      {
        className: value ? "positive" : "negative",
        ariaPressed: getAnnotation(item, label) === value,
      },
    );
  return [
    createElement("h3", {}, `Does it show ${quoteText(label)}?`),
    createElement("div.buttons", {}, createValueButton(true, "check", "Yes"), createValueButton(false, "cross", "No")),
  ];
}

function createRegionActions(item, label) {
  const annotateText = label ? `Annotate as ${quoteText(label)}` : "Annotate with a label";
  return createElement(
    "div.region-actions",
    {},
    createElement(
      "h3",
      {},
      "Selected region",
      createIconButton("cross", "Clear the region", () => selectBox(null)),
    ),
    createButton("search", "Search by this region", () => searchByItems([item], { box: selectedBox }), "M"),
    createButton("check", createElement("span.text", {}, annotateText), () => annotateViewed(true), "Y"),
  );
}

export function renderDetails(item) {
  const label = getViewedLabel();
  const addExample = (field) => searchByItems([item], { append: true, field, box: selectedBox });
  const downloadOriginal = () => downloadFile(`items/${item.number}/file`).catch(showError);
  setChildrenKeepingFocus(
    $("viewer-details"),
    createElement("h2", {}, formatPath(status.has_pictures ? getBaseName(item.path) : item.path)),
    createAttributes(item),
    selectedBox ? createRegionActions(item, label) : label && createQuestion(item, label),
    status.has_pictures &&
      !selectedBox &&
      createElement("p.tip", {}, "Drag a box on the image to search by that region or to annotate it."),
    createElement("h3", {}, "Annotations"),
    createAnnotationList(item),
    createElement("h3", {}, "Predicted"),
    createPredictionList(item),
    createElement(
      "div.viewer-actions",
      {},
      !selectedBox && createButton("search", "More like this", () => searchByItems([item]), "M"),
      query.view === "search" &&
        hasTerms(query) && [
          createButton("plus", "Add to the search", () => addExample("like")),
          createButton("minus", "Fewer like this", () => addExample("unlike"), "U"),
        ],
      status.has_pictures && createButton("download", "Download", downloadOriginal),
    ),
  );
}
