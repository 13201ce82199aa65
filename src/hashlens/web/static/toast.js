// Transient notifications.

import { $, createElement, setChildren } from "./dom.js";

const DURATION_MS = 3500;
const ERROR_DURATION_MS = 9000;

let hideTimer;

export function showToast(text, { action, onclick, isError = false } = {}) {
  const toast = $("toast");
  setChildren(toast, createElement("span", {}, text), action && createElement("button.quiet", { onclick }, action));
  toast.classList.toggle("error", isError);
  toast.hidePopover(); // reopening moves it above any open dialog
  toast.showPopover();
  clearTimeout(hideTimer);
  hideTimer = setTimeout(() => toast.hidePopover(), isError ? ERROR_DURATION_MS : DURATION_MS);
}

export const showError = (error) => showToast(error.message, { isError: true });
