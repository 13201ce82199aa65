// The active label's panel: how many are found, about how many are missing, and whether more pages are worth it.

import { openAudit } from "./audit-dialog.js";
import { audits, formatMissingInterval, onAuditsChange } from "./audits.js";
import { $, createButton, createElement, setChildrenKeepingFocus } from "./dom.js";
import { formatNumber, quoteText } from "./format.js";
import { onRender } from "./grid.js";
import { EMPTY_TERMS, navigateTo, query } from "./query.js";
import { labels, resolveLabel } from "./status.js";

const DEFAULT_SAMPLE_SIZE = 100;

let renderedState = null;

/** Describe the quality of the matches at the default cut-off, with 90% intervals rounded outward. */
function describeMatches(estimate) {
  const formatInterval = (name) => {
    const [low, high] = [Math.floor(100 * estimate[`${name}_low`]), Math.ceil(100 * estimate[`${name}_high`])];
    return low === high ? `${low}%` : `${low}–${high}%`;
  };
  const [recall, precision] = ["predicted_recall", "predicted_precision"].map(formatInterval);
  return `When the audit began, the matches at the 50% cut-off held ${recall} of all there are, and were ${precision} right.`;
}

/** Return a headline and its explanation. */
function getAdvice(exists, { estimate, pending_count: pendingCount }) {
  if (!exists) return ["A new label.", "Answer yes or no to a page of results, and the next page improves."];
  if (!estimate && pendingCount)
    return ["The audit is not started.", "How many are missing is unknown until you answer it."];
  if (!estimate)
    return [
      "No audit yet, so how many are missing is unknown.",
      "Once pages have few new positives, audit a random sample.",
    ];
  const quality = describeMatches(estimate);
  const sampleSize = formatNumber(estimate.recommended_sample_size ?? 0);
  return {
    finish_audit: ["Too few answers to tell.", "Finish the audit: each answer narrows the interval."],
    larger_audit: [
      "The audit is too small to tell.",
      `${quality} Try ${sampleSize}: the rarer a label, the larger the audit it needs.`,
    ],
    annotate_more: ["More pages are worth it.", `${quality} Annotate a few pages, then audit again.`],
    done: ["More pages are not worth it, unless you need every one.", `${quality} Export saves the matches.`],
    new_audit: ["The audit is out of date.", "Too much has changed since it began. Audit again."],
  }[estimate.advice];
}

function createStatistic(value, caption, title) {
  return createElement("span.statistic", { title }, createElement("b", {}, value), createElement("small", {}, caption));
}

function createMissingStatistic(estimate) {
  if (!estimate || estimate.advice === "new_audit") return createStatistic("?", "missing");
  const interval = formatMissingInterval(estimate);
  const title = `A 90% interval, from ${formatNumber(estimate.answered_count)} audit answers`;
  if (estimate.missing_high === 0) return createStatistic("0", "missing", title);
  if (["finish_audit", "larger_audit"].includes(estimate.advice))
    return createStatistic(interval, "missing (90% interval)", title);
  return createStatistic(`≈ ${formatNumber(Math.round(estimate.missing_count))}`, `missing (90%: ${interval})`, title);
}

function createButtons(label, { estimate, pending_count: pendingCount }) {
  const sampleSize = estimate?.recommended_sample_size || DEFAULT_SAMPLE_SIZE;
  const answeredCount = estimate ? estimate.sample_size - pendingCount : 0;
  const canContinue = pendingCount > 0 && estimate?.advice !== "new_audit";
  const isFindingMore = query.hide && query.keywords.some((keyword) => resolveLabel(keyword) === label);
  const findMore = () => navigateTo({ ...EMPTY_TERMS, keywords: [label], hide: "annotated" });
  const auditText = canContinue
    ? `Continue the audit (${formatNumber(pendingCount)} left)`
    : `Audit a sample of ${formatNumber(sampleSize)}`;
  return [
    !isFindingMore && createButton("search", "Find more", findMore),
    createButton("audit", auditText, () => openAudit(label, canContinue ? { answeredCount } : { sampleSize })),
  ];
}

function renderProgress() {
  const label = query.view === "search" ? resolveLabel(query.label) : "";
  const [counts, audit] = [labels.get(label), audits?.get(label) ?? {}];
  const state = JSON.stringify([query, label, counts, audit, !audits]);
  if (state === renderedState) return;
  renderedState = state;
  $("progress").hidden = !label;
  const [headline, explanation] = audits ? getAdvice(Boolean(counts), audit) : [];
  setChildrenKeepingFocus(
    $("progress"),
    createStatistic(formatNumber(counts?.yes ?? 0), "found", `Annotated as ${quoteText(label)}`),
    createMissingStatistic(audit.estimate),
    createElement("p.advice", {}, createElement("b", {}, headline), " ", explanation),
    counts && audits && createElement("div.buttons", {}, createButtons(label, audit)),
  );
}

onRender(renderProgress);
onAuditsChange(renderProgress);
