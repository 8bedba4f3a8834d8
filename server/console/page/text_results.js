// The elements for the results of an embed, rerank or classify reply.

import { classRow, coloured, labelOf } from "./classes.js";
import { counted, element, percent } from "./dom.js";

const SHOWN_VALUES = 4;
const MOST_COMPARED = 16;

// A text with its number and what the model read of it, above `details`.
function row(index, parts, { tokens, truncated }, ...details) {
  const place = element("span", "quiet", `${index + 1}`);
  const read = element(
    "span",
    "note quiet",
    counted(tokens, "token") + (truncated ? ", truncated" : ""),
  );
  const line = element("div", "line", place, element("bdi", "text", ...parts), read);
  return element("li", truncated ? "cut" : "", line, ...details);
}

function embeddingRow(embedding, index, texts) {
  const { values } = embedding;
  const first = values.slice(0, SHOWN_VALUES).map((value) => value.toFixed(4));
  if (values.length > SHOWN_VALUES) first.push("…");
  const vector = element("code", "", `${counted(values.length, "value")}: ${first.join(", ")}`);
  return row(index, [texts[index]], embedding, vector);
}

function rankedRow(ranked, _, texts) {
  const score = element("code", "", `score ${ranked.score.toPrecision(4)}`);
  return row(ranked.index, [texts[ranked.index]], ranked, score);
}

function withEntities(text, entities) {
  // The server counts code points, and a string's indices do not.
  const letters = Array.from(text);
  const parts = [];
  let done = 0;
  for (const entity of entities) {
    // Two tokens may share a letter.
    const [start, end] = [Math.max(entity.start, done), Math.max(entity.end, done)];
    const label = element("small", "", labelOf(entity), ` ${percent(entity.probability)}`);
    const mark = element("mark", "", letters.slice(start, end).join(""), label);
    parts.push(letters.slice(done, start).join(""), coloured(mark, entity));
    done = end;
  }
  return [...parts, letters.slice(done).join("")];
}

function classifiedRow({ classes, text: details }, index, texts) {
  const isEmpty = classes.length + details.entities.length === 0;
  const found = isEmpty
    ? element("span", "note quiet", "No entities")
    : element("ol", "classes", ...classes.map(classRow));
  return row(index, withEntities(texts[index], details.entities), details, found);
}

const ROWS = { embed: embeddingRow, rerank: rankedRow, classify: classifiedRow };

export const resultsOf = (task, results, texts) =>
  results.map((result, index) => ROWS[task](result, index, texts));

const dot = (a, b) => a.reduce((sum, value, i) => sum + value * b[i], 0);
const cosine = (a, b) => dot(a, b) / (Math.sqrt(dot(a, a) * dot(b, b)) || 1);

export function similarityTable(embeddings) {
  const vectors = embeddings.slice(0, MOST_COMPARED).map(({ values }) => values);
  const heading = (_, index) => element("th", "number", `${index + 1}`);
  const rows = vectors.map((a, index) => {
    const cells = vectors.map((b) => element("td", "number", cosine(a, b).toFixed(3)));
    return element("tr", "", heading(a, index), ...cells);
  });
  const among = embeddings.length > MOST_COMPARED ? ` of the first ${MOST_COMPARED}` : "";
  return element(
    "table",
    "",
    element("caption", "", `Cosine similarities${among}`),
    element("thead", "", element("tr", "", element("td"), ...vectors.map(heading))),
    element("tbody", "", ...rows),
  );
}
