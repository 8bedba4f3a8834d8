// The three tiles of traffic, each with its figure and its recent past.

import { byId, element, rounded } from "./dom.js";
import { HISTORY_SECONDS } from "./traffic.js";

const SVG = "http://www.w3.org/2000/svg";
const HEIGHT = 100;
// A page that has just opened does not squeeze its few seconds into a corner.
const LEAST_SECONDS = 20;

const failures = ({ failureRate }) =>
  failureRate > 0 ? `${rounded(failureRate)} failures a second` : "no failures";
const waiting = ({ queueMs }) => `${rounded(queueMs)} ms in the queue`;
const batches = ({ batchRate }) => `${rounded(batchRate)} batches a second`;

const TILES = [
  { id: "rate", key: "rate", unit: "a second", aside: failures },
  { id: "latency", key: "latencyMs", unit: "ms", aside: waiting },
  { id: "batch", key: "batchSize", unit: "rows", aside: batches },
].map((tile) => {
  const chart = document.createElementNS(SVG, "svg");
  chart.setAttribute("preserveAspectRatio", "none");
  chart.ariaHidden = "true";
  const [area, line] = ["area", "line"].map((name) => {
    const path = chart.appendChild(document.createElementNS(SVG, "path"));
    path.classList.add(name);
    return path;
  });
  const [value, note] = [element("b"), element("p", "quiet")];
  byId(tile.id).append(element("p", "figure", value, ` ${tile.unit}`), note, chart);
  return { ...tile, value, note, chart, area, line };
});

// The stretches between the times that had no value, as points from 0 up to the highest.
function stretches(history, key) {
  const top = 1.1 * Math.max(...history.map((figures) => figures[key] ?? 0)) || 1;
  const found = [[]];
  for (const { time, [key]: value } of history) {
    if (value === null) found.push([]);
    else found.at(-1).push([time - history.at(-1).time, HEIGHT * (1 - value / top)]);
  }
  return found.filter((points) => points.length > 1);
}

export function showTraffic(traffic, name) {
  const history = traffic.history(name);
  const now = history.at(-1);
  const known = now ? now.time - history[0].time : 0;
  const seconds = Math.min(Math.max(known, LEAST_SECONDS), HISTORY_SECONDS);
  byId("rate").classList.toggle("failing", now?.failureRate > 0);
  for (const { key, aside, value, note, chart, area, line } of TILES) {
    const figure = now?.[key] ?? null;
    value.textContent = figure === null ? "–" : rounded(figure);
    value.className = figure === null ? "absent" : "";
    note.textContent = !now ? "measuring" : figure === null ? "no requests" : aside(now);
    const parts = stretches(history, key);
    const floor = ([x]) => [x, HEIGHT];
    const path = (lists) => lists.map((points) => `M${points.join(" ")}`).join("");
    chart.setAttribute("viewBox", `${-seconds} 0 ${seconds} ${HEIGHT}`);
    line.setAttribute("d", path(parts));
    area.setAttribute("d", path(parts.map((all) => [floor(all[0]), ...all, floor(all.at(-1))])));
  }
}
