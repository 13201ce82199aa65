// The access token. It is kept in localStorage, which is separate for each port. A cookie would be sent to every
// server on this host, including those of other accounts.

import { $ } from "./dom.js";

export const getToken = () => localStorage.getItem("token") ?? "";

/** Store the token from the link's fragment, if there is one, and remove it from the address bar. */
function readTokenFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return false;
  localStorage.setItem("token", token);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}

export function promptForToken() {
  if ($("token-dialog").open) return;
  $("token-error").hidden = !getToken();
  $("token-dialog").showModal();
}

$("token-dialog").querySelector("form").onsubmit = () => {
  localStorage.setItem(
    "token",
    $("token-input")
      .value.trim()
      .replace(/^.*#token=/, ""),
  );
  location.reload();
};
addEventListener("hashchange", () => readTokenFromLink() && location.reload());
readTokenFromLink();
