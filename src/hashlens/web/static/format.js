// Formatting of numbers, paths and labels.

const UNPRINTABLE_CHARACTER = /[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

/** Escape control characters and bytes that are not UTF-8. */
export function formatPath(path) {
  return path.replace(UNPRINTABLE_CHARACTER, (character) => {
    const code = character.charCodeAt(0).toString(16).padStart(2, "0").replace(/^dc/, "");
    return character === "\n" ? "\\n" : `\\${code.length > 2 ? "u" : "x"}${code}`;
  });
}

export const getBaseName = (path) => path.slice(path.lastIndexOf("/") + 1);
export const getParentPath = (path) => path.slice(0, Math.max(0, path.lastIndexOf("/")));
export const formatNumber = (value) => value.toLocaleString("en");
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
export const formatProbability = (probability) => (probability > 0.99 ? ">99%" : formatPercent(probability));
export const formatMegapixels = (pixelCount) => `${formatNumber(pixelCount / 1e6)} MP`;
export const formatPixelSize = ({ width, height }) => width && `${width} × ${height}`;
export const quoteText = (text) => `“${text}”`;
export const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);

export function formatFileSize(bytes) {
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(bytes < 1e5 ? 1 : 0)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

/** Approximates the server's case folding, under which "Straße" equals "STRASSE". */
export const makeLabelKey = (text) => normalizeLabel(text).toLowerCase().toUpperCase();
export const normalizeLabel = (text) => text.normalize().trim().replace(/\s+/g, " ");
