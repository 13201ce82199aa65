// The client of the HTTP API, which /openapi.json describes. An error's message is suitable for display.

import { createElement } from "./dom.js";
import { getToken, promptForToken } from "./token.js";

const LARGE_IMAGE_SIDES = [1024, 2048, 4096];
const NO_CONNECTION = "No connection to the server. Start it again with “hashlens serve”; saved labels are safe.";

/** `status` is the HTTP status, or 0 without a connection. */
class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function sendRequest(path, { headers, ...options } = {}) {
  const authorization = `Bearer ${encodeURIComponent(getToken())}`;
  const response = await fetch(`/api/${path}`, { headers: { ...headers, authorization }, ...options }).catch(() => {
    throw new ApiError(NO_CONNECTION, 0);
  });
  if (response.ok) return response;
  if (response.status === 401) promptForToken();
  const body = await response.json().catch(() => null);
  throw new ApiError(body?.detail ?? `The server failed with status ${response.status}.`, response.status);
}

const parseJson = (response) => (response.status === 204 ? null : response.json());

/** Empty parameters are omitted, and an array is repeated. */
export function getJson(path, parameters = {}) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((part) => [name, part]));
  return sendRequest(`${path}?${new URLSearchParams(pairs.filter(([, value]) => value))}`).then(parseJson);
}

function postBody(path, body, contentType) {
  return sendRequest(path, { method: "POST", headers: { "Content-Type": contentType }, body }).then(parseJson);
}

export const postJson = (path, body = {}) => postBody(path, JSON.stringify(body), "application/json");
export const uploadFile = (file) => postBody("uploads", file, "application/octet-stream");

export function getThumbnailPath({ number, version = "" }, side) {
  return `items/${number}/thumbnail?v=${version}${side ? `&side=${side}` : ""}`;
}

/** Load an image into an <img>, whose own requests cannot have an Authorization header. */
export async function loadImage(image, path, priority = "low") {
  const url = URL.createObjectURL(await (await sendRequest(path, { priority })).blob());
  const { promise, resolve, reject } = Promise.withResolvers();
  image.onload = () => resolve(image);
  image.onerror = () => reject(new Error("The image cannot be decoded."));
  image.src = url;
  return promise.finally(() => URL.revokeObjectURL(url));
}

/** Return an <img> of `item` that is large enough to fill the window. */
export function loadLargeImage(item, priority) {
  const minSide = 0.75 * innerWidth * devicePixelRatio;
  const side = LARGE_IMAGE_SIDES.find((candidate) => candidate >= minSide) ?? LARGE_IMAGE_SIDES.at(-1);
  return loadImage(
    createElement("img", { alt: "The image", draggable: false }),
    getThumbnailPath(item, side),
    priority,
  );
}

/** Stream a response to a file. The browser's request is authorized by a single-use ticket. */
export async function downloadFile(path) {
  const { ticket } = await postJson("tickets", { path: `/api/${path}` });
  createElement("a", { href: `/api/${path}?ticket=${ticket}`, download: "" }).click();
}
