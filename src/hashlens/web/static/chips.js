// The chips in the search box: one per term and filter condition of the query.

import { getThumbnailPath, loadImage } from "./api.js";
import { $, createElement, createIcon, createIconButton, setChildren } from "./dom.js";
import { formatMegapixels, formatPath, getBaseName, quoteText } from "./format.js";
import { navigateTo, onQueryChange, query } from "./query.js";
import { RegionLayer } from "./regions.js";
import { parseCondition, parseExample } from "./requests.js";
import { getKeywordChanges } from "./search-box.js";
import { status } from "./status.js";

const getRemoval = (field, removed) => ({ [field]: query[field].filter((value) => value !== removed) });

/** The focus moves to the input, since the clicked button is replaced and the user is likely to type next. */
function applyChanges(changes) {
  navigateTo(changes);
  if (matchMedia("(hover: hover)").matches) $("search-input").focus(); // on a touch screen it would open the keyboard
}

function createChip(className, name, content, removal) {
  const removeButton = createIconButton("cross", `Remove ${name}`, () => applyChanges(removal));
  return createElement(`span.chip.${className}`, {}, content, removeButton);
}

function createTextChip(className, text, removal, iconName) {
  const content = createElement("span.text", { title: text }, iconName && createIcon(iconName), text);
  return createChip(className, text, content, removal);
}

function createKeywordChip(keyword, isExcluded) {
  const [name, field] = isExcluded ? [`not ${keyword}`, "exclude"] : [keyword, "keywords"];
  const title = isExcluded ? "Require it instead" : "Exclude it instead";
  const onclick = () => applyChanges(getKeywordChanges([keyword], !isExcluded));
  return createChip(field, name, createElement("button.text", { title, onclick }, name), getRemoval(field, keyword));
}

function createPreview(imagePath, box) {
  const preview = createElement("span.preview");
  const showImage = (image) => {
    const layer = new RegionLayer(image);
    layer.drawBoxes({ selected: [box] });
    preview.style.aspectRatio = image.naturalWidth / image.naturalHeight;
    setChildren(preview, image, layer.element);
  };
  loadImage(createElement("img", { alt: "Example" }), imagePath).then(showImage, () => {}); // the search reports errors
  return preview;
}

function createExampleChip(example, isNegative) {
  const [field, otherField] = isNegative ? ["unlike", "like"] : ["like", "unlike"];
  const { number, box } = parseExample(example);
  const title = isNegative ? "Search for images like it instead" : "Search for images unlike it instead";
  const onclick = () => applyChanges({ ...getRemoval(field, example), [otherField]: [...query[otherField], example] });
  const content = [
    (isNegative || !status.has_pictures) && createElement("span.text", {}, field),
    status.has_pictures ? createPreview(getThumbnailPath({ number }), box) : `#${number}`,
  ];
  const button = createElement("button.example", { title, onclick }, content);
  return createChip(field, isNegative ? "negative example" : "example", button, getRemoval(field, example));
}

function createFilterChips({ within, after, before, where, minPixels, ignoreLabels }) {
  const createConditionChip = (condition) => {
    const { name, value } = parseCondition(condition);
    return createTextChip("filter", `${name}: ${value}`, getRemoval("where", condition));
  };
  return [
    within.map((path) =>
      createTextChip("filter", formatPath(getBaseName(path)), getRemoval("within", path), "directory"),
    ),
    after && createTextChip("filter", `from ${after}`, { after: "" }),
    before && createTextChip("filter", `before ${before}`, { before: "" }),
    minPixels && createTextChip("filter", `${formatMegapixels(minPixels)} or more`, { minPixels: "" }),
    where.map(createConditionChip),
    ignoreLabels && createTextChip("filter", "ignoring labels", { ignoreLabels: "" }),
  ];
}

function createTermChips({ like, unlike, uploads, text, keywords, anyKeywords, exclude }) {
  const createUploadChip = (id) =>
    createChip("like", "example", createPreview(`uploads/${encodeURIComponent(id)}`), getRemoval("uploads", id));
  return [
    like.map((example) => createExampleChip(example, false)),
    uploads.map(createUploadChip),
    unlike.map((example) => createExampleChip(example, true)),
    text && createTextChip("keywords", quoteText(text), { text: "" }),
    keywords.map((keyword) => createKeywordChip(keyword, false)),
    anyKeywords.length > 0 && createTextChip("keywords", anyKeywords.join(" or "), { anyKeywords: [] }),
    exclude.map((keyword) => createKeywordChip(keyword, true)),
  ];
}

onQueryChange(() => {
  if (query.view === "search") setChildren($("chips"), createFilterChips(query), createTermChips(query));
  else setChildren($("chips"), query.about && createTextChip("keywords", `about ${query.about}`, { about: "" }));
});
