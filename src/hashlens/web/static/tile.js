// One item in the grid. Its buttons only have a `data-action`; selection.js handles the clicks.

import { getThumbnailPath, loadImage } from "./api.js";
import { createElement, createIcon, createIconButton, setChildren } from "./dom.js";
import { formatFileSize, formatPath, formatPixelSize, formatProbability, getBaseName, makeLabelKey } from "./format.js";
import { RegionLayer } from "./regions.js";
import { getAnnotation, getAnnotatedBoxes, onStatusChange, status, statusError } from "./status.js";

const lazyLoader = new IntersectionObserver(
  (entries) => entries.forEach(({ isIntersecting, target }) => isIntersecting && target.tile.loadThumbnail()),
  { rootMargin: "100% 0px" },
);
const disconnectedTiles = []; // their thumbnails are requested again when the server responds

onStatusChange(() => statusError || disconnectedTiles.splice(0).forEach((tile) => lazyLoader.observe(tile.element)));

const createActionButton = (action, text) => createElement("button", { "data-action": action, tabindex: -1 }, text);
const createActionIcon = (action, iconName, label) =>
  createIconButton(iconName, label, null, { "data-action": action, tabindex: -1 });

export class Tile {
  isReviewed = false; // whether it was annotated in this list
  #activeLabel = "";
  #regionLayer = null;
  #renderedState;

  constructor({ item, doubt, group }) {
    Object.assign(this, { item, doubt, group });
    const path = formatPath(item.path);
    this.image = status.has_pictures ? createElement("img", { draggable: false, alt: "" }) : null;
    this.placeholder = createElement("span.placeholder", {}, !this.image && path);
    this.badge = createElement("span.probability", { title: "The probability of a match" });
    this.thumbnail = createElement(
      "div.thumbnail",
      { title: path },
      [this.placeholder, this.image, this.badge],
      createElement("span.checkmark", {}, createIcon("check")),
      createElement(
        "span.actions",
        {},
        createActionIcon("like", "search", "More like this"),
        createActionIcon("open", "enlarge", "Large view"),
      ),
    );
    this.caption = createElement("div.caption");
    this.element = createElement(
      "div.tile",
      { role: "gridcell", tabindex: -1, "aria-selected": false, "data-number": item.number },
      createElement("div.frame", {}, this.thumbnail),
      this.caption,
    );
    this.element.tile = this;
    if (this.image) lazyLoader.observe(this.element);
  }

  get isSelected() {
    return this.element.ariaSelected === "true";
  }

  set isSelected(value) {
    this.element.ariaSelected = value;
  }

  get isHidden() {
    return this.element.hidden;
  }

  get isLoaded() {
    return !this.image || this.#regionLayer !== null;
  }

  async loadThumbnail() {
    lazyLoader.unobserve(this.element);
    try {
      await loadImage(this.image, getThumbnailPath(this.item));
    } catch ({ status: httpStatus }) {
      const isMissing = httpStatus === 404;
      this.placeholder.textContent = isMissing ? "File missing" : httpStatus === 0 ? "No connection" : "Not available";
      if (httpStatus === 0) disconnectedTiles.push(this);
      return;
    }
    this.placeholder.textContent = "";
    this.thumbnail.style.setProperty("--aspect-ratio", this.image.naturalWidth / this.image.naturalHeight);
    this.image.classList.add("loaded");
    this.#regionLayer = new RegionLayer(this.image);
    this.image.after(this.#regionLayer.element);
    this.render(this.#activeLabel);
  }

  /** Show the item's positive labels, and its annotation for the label being annotated. */
  render(activeLabel) {
    this.#activeLabel = activeLabel;
    const { labels, without, path, probability, box } = this.item;
    const label = this.doubt?.label ?? activeLabel;
    const [value, boxes] = [getAnnotation(this.item, label), getAnnotatedBoxes(this.item, label)];
    const state = JSON.stringify([labels, without, value, value !== null && label, boxes, this.isLoaded]);
    if (state === this.#renderedState) return;
    this.#renderedState = state;
    const valueClass = value === null ? "" : value ? "positive" : "negative";
    this.element.dataset.annotation = valueClass;
    this.element.ariaLabel = [formatPath(path), ...labels, ...without.map((name) => `not ${name}`)].join(", ");
    this.badge.textContent = probability == null || value !== null ? "" : formatProbability(probability);
    this.#regionLayer?.drawBoxes({ match: [value !== false && !boxes.length && box], annotated: boxes });
    if (this.doubt) return setChildren(this.caption, this.#createDoubtCaption(value));
    const tag = value !== null && createValueTag(label, value);
    if (this.group) return setChildren(this.caption, this.#createDuplicateCaption(), tag);
    const otherLabels = labels.filter((name) => makeLabelKey(name) !== makeLabelKey(label));
    const otherTags = otherLabels.map((name) => createElement("span.tag", {}, name));
    const fileName = this.image && createElement("small", {}, formatPath(getBaseName(path)));
    setChildren(this.caption, tag || otherTags.length ? [tag, otherTags] : fileName);
  }

  #createDuplicateCaption() {
    const { path, bytes } = this.item;
    const sizes = [formatPixelSize(this.item), bytes && formatFileSize(bytes)].filter(Boolean);
    return [createElement("span.path", {}, formatPath(path)), createElement("small", {}, sizes.join(" · "))];
  }

  #createDoubtCaption(storedValue) {
    const { label, probability, present, is_held: isHeld } = this.doubt;
    const value = this.getDoubtValue(storedValue);
    const heldTitle = "The file changed, and may now be another photo. The annotation is inactive until you keep it.";
    const invertText = value === null || value === present ? `Change to ${present ? "no" : "yes"}` : "Change back";
    return [
      value !== null && createValueTag(label, value),
      isHeld
        ? createElement("small", { title: heldTitle }, "file changed")
        : createElement("small", {}, `${formatProbability(probability)} likely`),
      createElement("div.buttons", {}, createActionButton("invert", invertText), createActionButton("confirm", "Keep")),
    ];
  }

  /** An annotation that is held for review is not among the item's labels. */
  getDoubtValue(storedValue = getAnnotation(this.item, this.doubt.label)) {
    return storedValue ?? (this.doubt.is_held && !this.isReviewed ? this.doubt.present : null);
  }
}

function createValueTag(label, value) {
  return createElement(`span.tag.${value ? "positive" : "negative"}`, {}, createIcon(value ? "check" : "cross"), label);
}
