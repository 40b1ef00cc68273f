// Numbers as the report spells them.

/** @param {number} value */
function threeDigits(value) {
  const size = Math.abs(value);
  return value.toFixed(size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2);
}

/** @type {[string, number, number][]} name, size and the count from which the next is used */
const TIME_UNITS = [["ns", 1, 999.5], ["µs", 1e3, 999.5], ["ms", 1e6, 999.5], ["s", 1e9, 600], [
  "min",
  60e9,
  120,
], ["h", 3600e9, Infinity]];

/** @param {number} ns */
export function timeUnit(ns) {
  return TIME_UNITS.find(([, size, limit]) => Math.abs(ns) < size * limit) ?? TIME_UNITS[0];
}

/** @param {number | null} ns */
export function duration(ns) {
  if (ns == null) return "–";
  const [name, size] = timeUnit(ns);
  return ns === 0 ? "0" : `${size === 1 ? Math.round(ns) : threeDigits(ns / size)} ${name}`;
}

/** @param {number | null} count */
export function bytes(count) {
  if (count == null) return "–";
  const power = Math.min(Math.floor(Math.log10(Math.abs(count) / 0.9995) / 3), 5);
  return power < 1
    ? `${Math.round(count)} B`
    : `${threeDigits(count / 1000 ** power)} ${"kMGTP"[power - 1]}B`;
}

/** @param {number} value */
export function number(value) {
  const size = Math.abs(value);
  if (size >= 1000 && size < 1e12) return Math.round(value).toLocaleString("en-US");
  const rounded = Number(value.toPrecision(4));
  return size >= 1e12 || (size < 1e-3 && size > 0) ? rounded.toExponential() : String(rounded);
}

/** @param {number} value @param {string} unit */
export function withUnit(value, unit) {
  if (unit === "ns") return duration(value);
  if (unit === "B") return bytes(value);
  return `${number(value)}${unit === "%" ? "" : " "}${unit}`.trim();
}

/** @param {number} part @param {number} whole */
export function share(part, whole) {
  return whole ? `${(100 * part / whole).toFixed(1)}%` : "–";
}

/** @param {number} ns */
export function extra(ns) {
  return (ns < 0 ? "−" : "+") + duration(Math.abs(ns));
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {string} key */
export function stepNumber(key) {
  return key.split("~")[0];
}

/** @param {number} least @returns {number} 1, 2 or 5 times a power of ten */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} value @param {number} least @param {number} most */
export function clamp(value, least, most) {
  return Math.max(least, Math.min(value, most));
}
