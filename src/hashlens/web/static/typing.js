// Tells a one-letter shortcut from the start of a word, so that typing outside a text field never annotates.
//
// A shortcut letter is held briefly. If another character follows, both go to the search box.

import { $ } from "./dom.js";

const TILE_HOLD_MS = 300;
const DEFAULT_HOLD_MS = 700; // without a focused tile, a word is more likely
const WRITING_KEY = /^[ynxrtkz]$/;
const REPEATABLE_SEQUENCE = /^([ynx]+|z+|r+|t+)$/; // annotating tile after tile, or a key pressed twice

let heldKeys = [];
let holdTimer;

function takeHeldKeys() {
  clearTimeout(holdTimer);
  return heldKeys.splice(0);
}

export function runHeldShortcuts() {
  for (const { runShortcut } of takeHeldKeys()) runShortcut();
}

function redirectToSearchBox(character) {
  const text = [...takeHeldKeys().map(({ key }) => key), character].join("");
  const input = $("search-input");
  input.focus();
  input.value += text;
  input.dispatchEvent(new Event("input"));
}

/** Hold or redirect a character, and return whether it was consumed. `runShortcut` is undefined for other keys. */
export function interceptCharacter({ key, target }, runShortcut) {
  const sequence = [...heldKeys.map((held) => held.key), key].join("").toLowerCase();
  // L moves the focus to a text field itself, so it runs at once.
  if (!heldKeys.length && (sequence === "l" || !/\p{L}/u.test(key))) return false;
  const isAfterNavigation = target.closest("#header, #sidebar") && WRITING_KEY.test(key.toLowerCase());
  if (!runShortcut || isAfterNavigation || (heldKeys.length && !REPEATABLE_SEQUENCE.test(sequence))) {
    redirectToSearchBox(key);
  } else {
    heldKeys = [...takeHeldKeys(), { key, runShortcut }];
    holdTimer = setTimeout(runHeldShortcuts, target.closest(".tile") ? TILE_HOLD_MS : DEFAULT_HOLD_MS);
  }
  return true;
}

addEventListener("pointerdown", runHeldShortcuts, true);
