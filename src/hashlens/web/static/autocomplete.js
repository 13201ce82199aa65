// A text input with a list of options: the ARIA combobox pattern.

import { createElement, createIcon, setChildren } from "./dom.js";
import { formatNumber, makeLabelKey } from "./format.js";
import { labels } from "./status.js";

const MAX_OPTIONS = 8;

/** Return the labels that contain `text`: the exact match, then prefix matches, each by positive count. */
export function findMatchingLabels(text, excludedLabels = []) {
  const key = makeLabelKey(text);
  const getRank = (name) => (makeLabelKey(name) === key ? 0 : makeLabelKey(name).startsWith(key) ? 1 : 2);
  return [...labels.keys()]
    .filter((name) => makeLabelKey(name).includes(key) && !excludedLabels.includes(name))
    .sort((a, b) => getRank(a) - getRank(b) || labels.get(b).yes - labels.get(a).yes)
    .slice(0, MAX_OPTIONS);
}

/** If `label` exists, the option also shows its positive count. */
export function createOptionContent(iconName, caption, label) {
  const count = labels.has(label) && createElement("small", {}, formatNumber(labels.get(label).yes));
  return [createIcon(iconName), createElement("span", {}, caption), count];
}

/** `getOptions(text)` returns {content, onSelect} objects. Enter selects the first once something is typed. */
export function attachAutocomplete(input, getOptions) {
  const listbox = createElement("ul.options", { id: `${input.id}-options`, role: "listbox", hidden: "" });
  let options = [];
  let activeIndex = -1;

  function showOptions(newOptions, newActiveIndex) {
    [options, activeIndex] = [newOptions, newActiveIndex];
    const createOption = (option, index) => {
      const attributes = { id: `${listbox.id}-${index}`, role: "option", "aria-selected": index === activeIndex };
      return createElement("li", { ...attributes, onclick: () => selectOption(option) }, option.content);
    };
    setChildren(listbox, options.map(createOption));
    listbox.hidden = !options.length;
    input.setAttribute("aria-expanded", !listbox.hidden);
    input.setAttribute("aria-activedescendant", listbox.children[activeIndex]?.id ?? "");
  }

  function selectOption(option) {
    showOptions([], -1);
    option.onSelect();
  }

  function moveActiveOption(step) {
    const current = options.length ? options : getOptions(input.value);
    const index = activeIndex < 0 && step < 0 ? -1 : activeIndex + step;
    showOptions(current, (index + current.length) % current.length);
  }

  Object.assign(input, { role: "combobox", ariaAutoComplete: "list", autocomplete: "off", spellcheck: false });
  input.setAttribute("aria-controls", listbox.id);
  input.after(listbox);
  showOptions([], -1);
  input.addEventListener("focus", () => showOptions(getOptions(""), -1));
  input.addEventListener("input", () => showOptions(getOptions(input.value), input.value.trim() ? 0 : -1));
  input.addEventListener("blur", () => showOptions([], -1));
  listbox.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the focus in the input
  input.addEventListener("keydown", (event) => {
    if (event.isComposing) return;
    if (event.key === "ArrowDown" || event.key === "ArrowUp") moveActiveOption(event.key === "ArrowDown" ? 1 : -1);
    else if (event.key === "Enter" && options[activeIndex]) selectOption(options[activeIndex]);
    else return;
    event.preventDefault();
  });
}
