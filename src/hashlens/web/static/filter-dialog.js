// The dialog that filters a search by directory, capture date, pixel size and attributes.

import { getJson, postJson } from "./api.js";
import { $, createElement, setChildren } from "./dom.js";
import { formatPath } from "./format.js";
import { EMPTY_FILTER, navigateTo, query } from "./query.js";
import { parseCondition } from "./requests.js";
import { status } from "./status.js";
import { showError } from "./toast.js";

const PIXELS_PER_MEGAPIXEL = 1e6;

let directoryInputs = []; // [path, checkbox]
let attributeInputs = []; // [name, input]

function createAttributeFields([name, commonValues], index) {
  const listId = `attribute-values-${index}`;
  const values = query.where.map(parseCondition).filter((condition) => condition.name === name);
  // The last, empty input adds an alternative value.
  const inputs = [...values.map(({ value }) => value), ""].map((value) =>
    createElement("input", { value, list: listId, placeholder: values.length ? "or…" : "Any", autocomplete: "off" }),
  );
  attributeInputs.push(...inputs.map((input) => [name, input]));
  const options = commonValues.map((value) => createElement("option", { value }));
  return [createElement("label", {}, name, inputs), createElement("datalist", { id: listId }, options)];
}

function createDirectoryField(path) {
  const checkbox = createElement("input", { type: "checkbox", checked: query.within.includes(path) ? "" : null });
  directoryInputs.push([path, checkbox]);
  return createElement("label.checkbox", {}, checkbox, formatPath(path));
}

async function openFilterDialog() {
  const [attributes, directories] = await Promise.all([
    getJson("attributes"),
    status.has_pictures ? postJson("folders") : [],
  ]);
  [directoryInputs, attributeInputs] = [[], []];
  const paths = [...new Set([...query.within, ...directories])];
  setChildren($("filter-directories"), paths.map(createDirectoryField));
  setChildren($("filter-attributes"), Object.entries(attributes).map(createAttributeFields));
  $("filter-directories").parentElement.hidden = !paths.length;
  $("filter-image-fields").hidden = !status.has_pictures;
  $("filter-ignore-labels").parentElement.hidden = !query.like.length && !query.uploads.length;
  $("filter-empty").hidden = status.has_pictures || attributeInputs.length > 0;
  $("filter-after").value = query.after;
  $("filter-before").value = query.before;
  $("filter-megapixels").value = query.minPixels / PIXELS_PER_MEGAPIXEL || "";
  $("filter-ignore-labels").checked = Boolean(query.ignoreLabels);
  $("filter-dialog").showModal();
}

function applyFilter() {
  navigateTo({
    view: "search",
    within: directoryInputs.filter(([, checkbox]) => checkbox.checked).map(([path]) => path),
    where: attributeInputs.filter(([, { value }]) => value).map(([name, { value }]) => `${name}=${value}`),
    after: $("filter-after").value,
    before: $("filter-before").value,
    minPixels: String(Math.round($("filter-megapixels").value * PIXELS_PER_MEGAPIXEL) || ""),
    ignoreLabels: $("filter-ignore-labels").checked ? "1" : "",
  });
}

$("open-filter").onclick = () => openFilterDialog().catch(showError);
$("filter-form").onsubmit = applyFilter;
$("clear-filter").onclick = () => {
  $("filter-dialog").close();
  navigateTo({ ...EMPTY_FILTER, ignoreLabels: "" });
};
