// The steps of a model's optimised plan, and on request the time of each.

import { ask, Latest, modelPath } from "./api.js";
import { bar, byId, counted, element, percent, rounded, setText } from "./dom.js";

// A longer table would freeze the page.
const MOST_ROWS = 5000;

const question = new Latest();
let model;
let steps = [];
let isTiming = false;

const isTimed = () => steps[0]?.seconds !== undefined;
const totalSeconds = () => steps.reduce((total, step) => total + step.seconds, 0);

function columns() {
  const total = totalSeconds() || 1;
  const longest = steps.reduce((most, step) => Math.max(most, step.seconds), 0) || 1;
  const speed = ({ flops, seconds }) => (flops * seconds > 0 ? rounded(flops / seconds / 1e9) : "");
  const share = ({ seconds }) =>
    element("div", "", bar(seconds / longest), percent(seconds / total));
  const times = [
    ["ms", "number", (step) => (step.seconds * 1e3).toFixed(3)],
    ["Share", "share", share],
  ];
  return [
    ["Order", "number quiet", (step) => step.place],
    ...(isTimed() ? times : []),
    ["Operation", "operation", (step) => step.operation],
    ...(isTimed() ? [["GFLOP/s", "number", speed]] : []),
    ["Back end", "", (step) => [step.backend, step.method].filter(Boolean).join(", ")],
    ["Output", "code", (step) => step.output],
    ["Node", "code quiet", (step) => step.node],
  ];
}

function showTable() {
  const shown = columns();
  const bySpeed = isTimed() && byId("slowest").checked;
  const order = bySpeed ? steps.toSorted((a, b) => b.seconds - a.seconds) : steps;
  const row = (cell) => element("tr", "", ...shown.map(cell));
  const rows = order
    .slice(0, MOST_ROWS)
    .map((step) => row(([, kind, text]) => element("td", kind, text(step))));
  byId("order-field").hidden = !isTimed();
  byId("plan").replaceChildren(
    element(
      "thead",
      "",
      row(([title, kind]) => element("th", kind, title)),
    ),
    element("tbody", "", ...rows),
  );
}

function showSteps(given, summarize) {
  steps = given.map((step, place) => ({ ...step, place }));
  const cut = steps.length > MOST_ROWS ? ` The table has the first ${MOST_ROWS}.` : "";
  setStatus(summarize() + cut);
  showTable();
}

function setStatus(summary, error = "", timing = false) {
  isTiming = timing;
  // Not `disabled`, which would take the keyboard's focus away.
  byId("time").ariaDisabled = timing;
  setText("plan-summary", summary);
  setText("plan-error", error);
}

function showError({ status, message }) {
  const maySuit = status === 400 && !byId("size-field").hidden;
  setStatus("", maySuit ? `${message}\nTry another size for the dynamic dimensions.` : message);
}

export function showPlanOf(chosen) {
  model = chosen;
  question.cancel();
  showSteps([], () => "");
  if (!model) return;
  byId("size").value = "";
  // Texts that lie end to end have their length on the first axis.
  byId("size-field").hidden =
    !model.text && !model.inputs.some(({ shape }) => shape.includes(-1, 1));
  question.run(
    (signal) => ask(`${modelPath(model)}/plan`, { signal }),
    (plan) =>
      showSteps(plan.steps, () => `${counted(steps.length, "step")}, in the order they run.`),
    showError,
  );
}

function summaryOf({ runs, inputs }) {
  const given = inputs.map(({ name, type }) => `${name} ${type}`).join(", ") || "no inputs";
  return (
    `${rounded(totalSeconds() * 1e3)} ms on one thread, in ${counted(steps.length, "timed step")}: ` +
    `each at its fastest of ${counted(runs, "run")} on ${given}.` +
    (runs < 5 ? " With so few runs, a busy machine makes the times too long." : "")
  );
}

byId("profile").addEventListener("submit", (event) => {
  event.preventDefault();
  if (isTiming) return;
  const query = byId("size").value ? `?size=${byId("size").valueAsNumber}` : "";
  setStatus("Timing…", "", true);
  question.run(
    (signal) => ask(`${modelPath(model)}/profile${query}`, { method: "POST", signal }),
    (profile) => showSteps(profile.steps, () => summaryOf(profile)),
    showError,
  );
});

byId("slowest").addEventListener("change", showTable);
