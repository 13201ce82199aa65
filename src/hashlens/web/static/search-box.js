// The search input, which turns typed text into keywords: "dog", "dog cat", "dog, beach", "dog or cat", "not dog".

import { attachAutocomplete, createOptionContent, findMatchingLabels } from "./autocomplete.js";
import { $ } from "./dom.js";
import { makeLabelKey } from "./format.js";
import { EMPTY_TERMS, navigateTo, query } from "./query.js";
import { formatExample } from "./requests.js";
import { labels, onStatusChange, resolveLabel, status } from "./status.js";

const MAX_LABEL_WORDS = 6;

const input = $("search-input");
const isLabel = (text) => labels.has(resolveLabel(text));
const splitTerms = (text, separator) => text.split(separator).map(resolveLabel).filter(Boolean);

/** Return the changes that require or exclude keywords. The last required one becomes the label to annotate. */
export function getKeywordChanges(names, isExcluded, base = query) {
  const keys = names.map(makeLabelKey);
  const removeNames = (list) => list.filter((name) => !keys.includes(makeLabelKey(name)));
  const [keywords, exclude] = [removeNames(base.keywords), removeNames(base.exclude)];
  if (isExcluded) return { keywords, exclude: [...exclude, ...names] };
  return { keywords: [...keywords, ...names], exclude, label: names.at(-1) };
}

/** `field` is "like" or "unlike". Without `append`, the examples replace every term. */
export function searchByItems(items, { append = false, field = "like", box } = {}) {
  const examples = items.map((item) => formatExample(item, box));
  const base = append && query.view === "search" ? query : EMPTY_TERMS;
  const removeExamples = (list) => list.filter((example) => !examples.includes(example));
  const terms = { ...base, like: removeExamples(base.like), unlike: removeExamples(base.unlike) };
  if (examples.length) navigateTo({ ...terms, view: "search", [field]: [...terms[field], ...examples] });
}

/** Split `words` into existing labels, longest first, or return null. */
function segmentIntoLabels(words) {
  if (!words.length) return [];
  for (let count = Math.min(words.length, MAX_LABEL_WORDS); count > 0; count--) {
    const name = resolveLabel(words.slice(0, count).join(" "));
    if (!labels.has(name)) continue;
    const remainingLabels = segmentIntoLabels(words.slice(count));
    return remainingLabels && [name, ...remainingLabels];
  }
  return null;
}

function createOption(changes, content) {
  const onSelect = () => {
    input.value = "";
    navigateTo({ ...(query.view === "search" ? {} : EMPTY_TERMS), view: "search", ...changes });
  };
  return { content, onSelect };
}

function createKeywordOption(names, isExcluded) {
  const changes = getKeywordChanges(names, isExcluded, query.view === "search" ? query : EMPTY_TERMS);
  const caption = names.map((name) => (isExcluded ? `not ${name}` : name)).join(" and ");
  const iconName = names.every(isLabel) ? "tag" : "search";
  return createOption(changes, createOptionContent(iconName, caption, names.length === 1 && !isExcluded && names[0]));
}

/** Return the options that read `term` as several keywords. */
function getCompoundOptions(term, isExcluded) {
  if (isLabel(term)) return [];
  const alternatives = splitTerms(term, /\s+or\s+|\|/i);
  if (alternatives.length > 1 && isExcluded) return [createKeywordOption(alternatives, true)];
  if (alternatives.length > 1)
    return [createOption({ anyKeywords: alternatives }, createOptionContent("tag", alternatives.join(" or ")))];
  const names = term.includes(",") ? splitTerms(term, ",") : segmentIntoLabels(splitTerms(term, /\s+and\s+|\s+/i));
  return names?.length ? [createKeywordOption(names, isExcluded)] : [];
}

function getSearchOptions(text) {
  const [, negation, term] = isLabel(text) ? [text, "", text] : text.match(/^\s*(-|not\s+)?(.*)$/is);
  const isExcluded = Boolean(negation);
  const names = findMatchingLabels(term, query.view === "search" ? query[isExcluded ? "exclude" : "keywords"] : []);
  const completions = names.map((name) => createKeywordOption([name], isExcluded));
  if (!term.trim()) return query.view === "search" && $("chips").children.length && !isExcluded ? [] : completions;
  const typedName = resolveLabel(term);
  const options = getCompoundOptions(term, isExcluded);
  // With a text encoder any word is a keyword, so Enter takes "car" as typed and not the label "carrot".
  // Without one, the server's error for an unknown keyword names the nearest labels.
  if (names[0] !== typedName && (status.takes_text || isLabel(term) || !(options.length || names.length)))
    options.push(createKeywordOption([typedName], isExcluded));
  options.push(...completions);
  const negatedName = status.takes_text ? typedName : names[0];
  if (!isExcluded && negatedName) options.push(createKeywordOption([negatedName], true));
  return options;
}

attachAutocomplete(input, getSearchOptions);
input.addEventListener("keydown", ({ key, repeat }) => {
  if (key === "Backspace" && !input.value && !repeat) $("chips").lastElementChild?.lastElementChild.click();
});
$("search-terms").onclick = ({ target }) => target.closest("button") || input.focus();
onStatusChange(() => {
  if (status.takes_text) input.placeholder = "Search for any word, phrase or label";
  else input.placeholder = labels.size ? "Search for a label" : "Your labels are searched here";
});
