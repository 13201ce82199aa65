// The audit: one sampled image at a time, in the sample's order, which makes any answered prefix a random sample.
// It covers the page and shows no probability, region or path, since those would bias the answers.

import { getJson, loadLargeImage, postJson } from "./api.js";
import { enqueueWrite, revertChange, sendChange } from "./changes.js";
import { $, createElement, ignoreRepeatedClicks, setChildren } from "./dom.js";
import { formatNumber, formatPath, quoteText } from "./format.js";
import { renderResults } from "./grid.js";
import { openOverlay } from "./query.js";
import { status } from "./status.js";
import { showError, showToast } from "./toast.js";

const MIN_DISPLAY_MS = 200; // a faster answer was meant for the previous image

let audit = null; // {label, pendingItems, totalCount, answers: [{item, changeId}]}
let answerAllowedAt = Infinity;

/** Sample a new audit of `sampleSize` items or, without it, resume the unfinished one, of which `answeredCount` are done. */
export async function openAudit(label, { sampleSize, answeredCount = 0 }) {
  const request = sampleSize ? postJson("audits", { label, n: sampleSize }) : getJson("audits/pending", { label });
  const pendingItems = await request.catch(showError);
  if (!pendingItems) return;
  audit = { label, pendingItems, totalCount: answeredCount + pendingItems.length, answers: [] };
  $("audit-title").textContent = `Does it show ${quoteText(label)}?`;
  openOverlay($("audit"));
  showCurrentItem();
}

function setAnswerable(isAnswerable) {
  answerAllowedAt = isAnswerable ? performance.now() + MIN_DISPLAY_MS : Infinity;
  $("audit").ariaBusy = !isAnswerable;
}

async function showCurrentItem() {
  const { pendingItems, totalCount, answers } = audit;
  const [item, nextItem] = pendingItems;
  if (!item) {
    $("audit").close();
    return showToast(totalCount ? "The audit is complete." : "Every image is annotated, so there is nothing to audit.");
  }
  const answeredCount = totalCount - pendingItems.length;
  $("audit-position").textContent = `${formatNumber(answeredCount + 1)} of ${formatNumber(totalCount)}`;
  Object.assign($("audit-progress"), { max: totalCount, value: answeredCount });
  $("audit-back").ariaDisabled = !answers.length;
  setAnswerable(false);
  const content = status.has_pictures
    ? await loadLargeImage(item, "high").catch((error) => error)
    : createElement("p", {}, formatPath(item.path));
  if (item !== audit.pendingItems[0]) return;
  setChildren($("audit-image"), content instanceof Error ? createElement("p", {}, content.message) : content);
  setAnswerable(!(content instanceof Error));
  if (nextItem && status.has_pictures) loadLargeImage(nextItem).catch(() => {}); // a prefetch into the HTTP cache
}

function answerCurrentItem(value) {
  if (performance.now() < answerAllowedAt) return;
  setAnswerable(false);
  const { label, pendingItems, answers } = audit;
  const [item] = pendingItems;
  enqueueWrite(async () => {
    const change = await sendChange("answer", { label, [value ? "yes" : "no"]: [item.number] }, { items: [item] });
    answers.push({ item: pendingItems.shift(), changeId: change.id });
  }).then(showCurrentItem);
}

function revertLastAnswer() {
  const { pendingItems, answers } = audit;
  setAnswerable(false);
  enqueueWrite(async () => {
    if (!answers.length) return;
    await revertChange(answers.at(-1).changeId);
    pendingItems.unshift(answers.pop().item);
  }).then(showCurrentItem);
}

const KEY_HANDLERS = new Map([
  ["y", () => answerCurrentItem(true)],
  ["n", () => answerCurrentItem(false)],
  ["z", revertLastAnswer],
]);

addEventListener("keydown", ({ key, repeat, ctrlKey, metaKey, altKey }) => {
  if ($("audit").open && !(repeat || ctrlKey || metaKey || altKey)) KEY_HANDLERS.get(key.toLowerCase())?.();
});
$("audit-positive").onclick = ignoreRepeatedClicks(() => answerCurrentItem(true));
$("audit-negative").onclick = ignoreRepeatedClicks(() => answerCurrentItem(false));
$("audit-back").onclick = revertLastAnswer;
$("audit").addEventListener("close", renderResults);
