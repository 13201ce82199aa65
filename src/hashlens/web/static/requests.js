// Conversion of the query state to request bodies.

import { EMPTY_FILTER, EMPTY_TERMS } from "./query.js";

const DEFAULT_MIN_PROBABILITY = 0.5;

const hasAnyField = (query, fields) => Object.keys(fields).some((field) => query[field].length);
export const hasTerms = (query) => hasAnyField(query, EMPTY_TERMS);
export const hasFilter = (query) => hasAnyField(query, EMPTY_FILTER);
export const hasExamples = ({ like, unlike, uploads }) => like.length + unlike.length + uploads.length > 0;
export const hasWords = ({ keywords, anyKeywords, exclude, text }) =>
  Boolean(keywords.length || anyKeywords.length || exclude.length || text);
export const getMinProbability = (query) => Number(query.minProbability) || DEFAULT_MIN_PROBABILITY;

export const formatExample = (item, box) => `${item.number}${box ? `@${box}` : ""}`;

export function parseExample(example) {
  const [number, box] = example.split("@");
  return { number: Number(number), box: box?.split(",").map(Number) };
}

export function parseCondition(condition) {
  const [name, ...valueParts] = condition.split("=");
  return { name, value: valueParts.join("=") };
}

export const buildItemKey = (number, box) => (box ? { item: number, box } : number);

export function buildFilterRequest({ within, after, before, where, minPixels }) {
  const conditionsByName = Map.groupBy(where.map(parseCondition), ({ name }) => name);
  const entries = [...conditionsByName].map(([name, conditions]) => [name, conditions.map(({ value }) => value)]);
  return {
    within: within.length ? within : null,
    after: after || null,
    before: before || null,
    where: entries.length ? Object.fromEntries(entries) : null,
    min_pixels: Number(minPixels) || null,
  };
}

export function buildSearchRequest(query) {
  const { uploads, keywords, anyKeywords, exclude, text, hide, label, ignoreLabels } = query;
  const [like, unlike] = [query.like, query.unlike].map((examples) =>
    examples.map(parseExample).map(({ number, box }) => buildItemKey(number, box)),
  );
  return {
    like,
    unlike,
    uploads,
    keywords,
    any_keywords: anyKeywords,
    exclude,
    text: text || null,
    ...buildFilterRequest(query),
    unjudged: Boolean(hide) && (label || true),
    ignore_labels: Boolean(ignoreLabels),
  };
}

export const buildThresholdRequest = (query) => ({
  ...buildSearchRequest(query),
  min_probability: getMinProbability(query),
});
