// A class with its probability, of a picture or a text.

import { bar, element, percent } from "./dom.js";

// Neighbouring classes get hues far apart.
export const hueOf = ({ class_id: id }) => (190 + id * 137.5) % 360;

export function coloured(node, found) {
  node.style.setProperty("--hue", hueOf(found));
  return node;
}

const nameOf = (found) => found.class_name || `class ${found.class_id}`;

// An object of a pipeline goes by its text, or has the best class of a later step beside its own.
export function labelOf(found) {
  const names = [found, ...(found.classes ?? []).slice(0, 1)].map(nameOf);
  return element("bdi", "", found.text_probability === undefined ? names.join(": ") : found.text);
}

export function classRow(found) {
  const isNumber = found.probability !== null;
  const score = element("span", "number", isNumber ? percent(found.probability) : "NaN");
  return element("li", "", labelOf(found), bar(found.probability), score);
}
