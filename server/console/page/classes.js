// A class with its probability, of a picture or a text.

import { bar, element, percent } from "./dom.js";

// Neighbouring classes get hues far apart.
export function coloured(node, { class_id: id }) {
  node.style.setProperty("--hue", (190 + id * 137.5) % 360);
  return node;
}

export const labelOf = (found) => element("bdi", "", found.class_name || `class ${found.class_id}`);

export function classRow(found) {
  const isNumber = found.probability !== null;
  const score = element("span", "number", isNumber ? percent(found.probability) : "NaN");
  return element("li", "", labelOf(found), bar(found.probability), score);
}
