// The chosen model's slowest recent requests, each as a waterfall of its stages.

import { ask, Latest, patience } from "./api.js";
import { byId, element, percent, rounded, setText } from "./dom.js";

const STAGES = ["read", "queue", "load", "decode", "compute", "reply"];

const question = new Latest();
let shown; // What the list was made from.

const milliseconds = (seconds) => `${rounded(1e3 * seconds)} ms`;

function lane(stage, request) {
  const own = request.stages.filter((each) => each.stage === stage);
  if (own.length === 0) return [];
  const bars = own.map(({ start, seconds }) => {
    const bar = element("span");
    bar.style.left = percent(start / request.seconds);
    bar.style.width = percent(seconds / request.seconds);
    return bar;
  });
  const total = own.reduce((sum, each) => sum + each.seconds, 0);
  const cells = [element("span", "", stage), element("span", "lane", ...bars)];
  return element("div", stage, ...cells, element("span", "time", milliseconds(total)));
}

function waterfall(request) {
  const facts = [
    request.task,
    request.version && `version ${request.version}`,
    request.code !== "OK" && request.code,
    request.batch_size > 0 && `batch size ${request.batch_size}`,
    new Date(Date.now() - 1e3 * request.age_seconds).toLocaleTimeString(),
    request.request_id && `request ${request.request_id}`,
    request.trace_id && `trace ${request.trace_id}`,
  ];
  const title = element("p", "quiet", element("b", "", milliseconds(request.seconds)));
  title.append(` ${facts.filter(Boolean).join(" · ")}`);
  return element("li", "", title, ...STAGES.flatMap((stage) => lane(stage, request)));
}

function show(requests, note) {
  setText("slow-note", note);
  // Drawing it again would undo a selection of an id.
  const text = JSON.stringify(requests.map((request) => request.seconds));
  if (text !== shown) byId("slow").replaceChildren(...requests.map(waterfall));
  shown = text;
}

export function clearSlowest() {
  question.cancel();
  show([], "");
}

export async function refreshSlowest(name) {
  const path = `console/models/${encodeURIComponent(name)}/slowest`;
  await question.run(
    (signal) => ask(path, { signal: AbortSignal.any([signal, patience()]) }),
    ({ requests }) => show(requests, requests.length > 0 ? "" : "No recent requests."),
    (error) => show([], error.message),
  );
}
