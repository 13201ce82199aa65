// The recall estimate and audit progress of each label, fetched again when the annotations or the items change.

import { getJson } from "./api.js";
import { $ } from "./dom.js";
import { formatNumber } from "./format.js";
import { annotationState, onStatusChange, status, statusError } from "./status.js";

export let audits = null; // a Map from label to {estimate, pending_count}, once loaded

const listeners = [];
export const onAuditsChange = (listener) => listeners.push(listener);

let fetchedState = null;
let isFetching = false;

async function refreshAudits() {
  const state = JSON.stringify([annotationState, status.items_version]);
  if (isFetching || statusError || state === fetchedState || $("audit").open) return;
  [isFetching, fetchedState] = [true, state];
  const response = await getJson("audits").catch(() => null); // the status shows an outage
  isFetching = false;
  if (!response) return (fetchedState = null);
  audits = new Map(Object.entries(response));
  for (const listener of listeners) listener();
  refreshAudits(); // the state may have changed during the request
}

/** The bounds are rounded outward, so that the interval never looks narrower than it is. */
export function formatMissingInterval({ missing_low: low, missing_high: high }) {
  return `${formatNumber(Math.floor(low))}–${formatNumber(Math.ceil(high))}`;
}

onStatusChange(refreshAudits);
$("audit").addEventListener("close", () => {
  fetchedState = null; // sampling is not a change
  refreshAudits();
});
