// Boxes drawn over an image, and dragging a new one. A box is [left, top, right, bottom], in fractions of the image.

import { createSvgElement } from "./dom.js";

const MIN_DRAG_PIXELS = 8;
const BOX_DECIMALS = 4;

/** An SVG layer whose viewBox is the image, so that it scales like `object-fit: contain`. */
export class RegionLayer {
  #width;
  #height;

  constructor({ naturalWidth, naturalHeight }) {
    [this.#width, this.#height] = [naturalWidth, naturalHeight];
    const viewBox = `0 0 ${naturalWidth} ${naturalHeight}`;
    this.element = createSvgElement("svg", { class: "regions", viewBox, "aria-hidden": true });
  }

  /** `boxesByClass` maps a CSS class to a list of boxes, in which null is skipped. */
  drawBoxes(boxesByClass) {
    const createRectangle = (className, [left, top, right, bottom]) => {
      const [x, y] = [left * this.#width, top * this.#height];
      const size = { width: right * this.#width - x, height: bottom * this.#height - y };
      return createSvgElement("rect", { class: className, x, y, ...size });
    };
    const rectangles = Object.entries(boxesByClass).flatMap(([className, boxes]) =>
      boxes.filter(Boolean).map((box) => createRectangle(className, box)),
    );
    this.element.replaceChildren(...rectangles);
  }

  /** Call `onDrag(box)` during a drag and `onDrop(box)` at its end. The box is null if it is too small. */
  enableDragging(onDrag, onDrop) {
    let start = null;
    const computeBox = (end) => {
      const [[x0, y0], [x1, y1]] = [start, end].map((event) => this.#toFractions(event));
      const size = Math.min(Math.abs(x1 - x0) * this.#width, Math.abs(y1 - y0) * this.#height);
      if (size * this.element.getScreenCTM().a < MIN_DRAG_PIXELS) return null;
      return [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1), Math.max(y0, y1)];
    };
    this.element.onpointerdown = (event) => {
      if (event.button !== 0) return;
      start = event;
      this.element.setPointerCapture(event.pointerId);
    };
    this.element.onpointermove = (event) => start && onDrag(computeBox(event));
    this.element.onpointerup = (event) => start && onDrop(computeBox(event));
    this.element.onlostpointercapture = () => (start = null);
  }

  #toFractions({ clientX, clientY }) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(this.element.getScreenCTM().inverse());
    const clampFraction = (fraction) => Number(Math.min(1, Math.max(0, fraction)).toFixed(BOX_DECIMALS));
    return [x / this.#width, y / this.#height].map(clampFraction);
  }
}
