// Numbers and names as text.
const counted = (count) => count.toLocaleString("en");
const plural = (count, noun) => `${counted(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalized = (text) => text.charAt(0).toUpperCase() + text.slice(1);
// No cut leaves half of a surrogate pair.
const tail = (text, length) => (text.length > length ? "…" + text.slice(text.length + 1 - length).replace(/^[\udc00-\udfff]/, "") : text);
const head = (text, length) => (text.length > length ? text.slice(0, length - 1).replace(/[\ud800-\udbff]$/, "") + "…" : text);
// TensorFlow's converter joins the names of fused nodes with semicolons.
const firstName = (name) => name.split(";").find(Boolean) ?? name;
const decibels = (ratio) => (ratio > 1e3 ? "exact" : ratio < -1e3 ? "only noise" : `${ratio.toFixed(1)} dB`);
const scaleText = (scale) => scale.toExponential(1);

function amount(number, unit = "") {
  const power = Math.min(Math.floor(Math.log10(Math.max(number, 1) / 0.99995) / 3), 4);
  const digits = power ? (number / 1000 ** power).toFixed(1) : Math.round(number);
  return `${digits} ${["", "k", "M", "G", "T"][power]}${unit}`.trim();
}

const bytes = (count) => amount(count, "B");

function percent(share) {
  if (share > 0 && share < 1e-4) return "<0.01%";
  return `${(100 * share).toFixed(share && share < 1e-3 ? 2 : share && share < 1 ? 1 : 0)}%`;
}
