// Polling of /api/status: frequent while the hasher trains, infrequent otherwise. Also label lookups.

import { getJson } from "./api.js";
import { formatCount, makeLabelKey, normalizeLabel } from "./format.js";

const TRAINING_INTERVAL_MS = 1000;
const IDLE_INTERVAL_MS = 3000;

export let status = null;
export let statusError = null; // of the latest request
export let labels = new Map();
export let annotationState = ""; // changes with the annotations; undoing an older change keeps `last_change`
let labelsByKey = new Map();

const listeners = [];
export const onStatusChange = (listener) => listeners.push(listener);
export const formatItemCount = (count) => formatCount(count, status.has_pictures ? "image" : "item");

/** Return the stored spelling of a label or, for a new one, the normalized text. */
export const resolveLabel = (text) => labelsByKey.get(makeLabelKey(text)) ?? normalizeLabel(text);

/** Return true for a positive, false for a negative, and null without an annotation. */
export function getAnnotation(item, label) {
  const name = resolveLabel(label);
  return item.labels.includes(name) ? true : item.without.includes(name) ? false : null;
}

export const getAnnotatedBoxes = (item, label) => new Map(Object.entries(item.boxes)).get(resolveLabel(label)) ?? [];

let lastSentId = 0;
let lastReceivedId = 0;
let pollTimer;

export async function refreshStatus() {
  const requestId = ++lastSentId;
  const response = await getJson("status").catch((error) => error);
  if (requestId < lastReceivedId) return;
  lastReceivedId = requestId;
  statusError = response instanceof Error ? response : null;
  if (!statusError) {
    [status, labels] = [response, new Map(Object.entries(response.labels))];
    annotationState = JSON.stringify([status.last_change, status.labels]);
    labelsByKey = new Map(labels.keys().map((name) => [makeLabelKey(name), name]));
  }
  const isTraining = !statusError && status.model.training;
  clearTimeout(pollTimer);
  pollTimer = setTimeout(refreshIfVisible, isTraining ? TRAINING_INTERVAL_MS : IDLE_INTERVAL_MS);
  if (status) for (const listener of listeners) listener();
}

const refreshIfVisible = () => document.hidden || refreshStatus();
document.addEventListener("visibilitychange", refreshIfVisible);
addEventListener("focus", refreshIfVisible);
