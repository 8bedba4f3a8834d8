// Sends texts to the chosen model, and shows what it makes of them beside the matching call.

import { ask, Latest } from "./api.js";
import { showCall } from "./call_panel.js";
import { pathOf } from "./calls.js";
import { byId, counted, element, rounded, setText } from "./dom.js";
import { resultsOf, similarityTable } from "./text_results.js";

// By task, with its button. A reranker also classifies, so the first that fits is taken.
const ACTIONS = { embed: "Embed", rerank: "Rerank", classify: "Classify" };

const question = new Latest();
let model;
let task; // Unset unless the model takes texts.
let wasAsked = false;

function request() {
  const lines = byId("texts").value.split("\n");
  const texts = lines.filter((line) => line.trim() !== "");
  const fields = task === "rerank" ? { query: byId("query").value, documents: texts } : { texts };
  // The first choice is the model's default.
  const { selectedIndex, value } = byId("prompt-name");
  if (task === "embed" && selectedIndex > 0) fields.prompt_name = value;
  return { model: model.name, task, fields };
}

function showResults(rows = [], table = undefined, cut = "") {
  byId("text-results").replaceChildren(...rows);
  byId("alike").replaceChildren(table ?? "");
  byId("alike").hidden = !table;
  setText("cut", cut);
}

function showStatus(outcome, error = "") {
  setText("outcome", outcome);
  setText("try-error", error);
}

function showAnswer(results, texts) {
  const cut = results.filter((result) => (result.text ?? result).truncated).length;
  const limit = counted(model.text.max_tokens, "token");
  showResults(
    resultsOf(task, results, texts),
    task === "embed" && results.length > 1 ? similarityTable(results) : undefined,
    cut > 0 ? `${counted(cut, "text")} ${cut === 1 ? "was" : "were"} truncated to ${limit}.` : "",
  );
}

function send() {
  wasAsked = true;
  const asked = request();
  const texts = asked.fields.texts ?? asked.fields.documents;
  const body = JSON.stringify(asked.fields);
  showCall(asked);
  showResults();
  showStatus("Asking…");
  const start = performance.now();
  question.run(
    (signal) => ask(pathOf(asked), { method: "POST", body, signal }),
    ({ results }) => {
      const count = counted(texts.length, task === "rerank" ? "document" : "text");
      showStatus(`${count}, after ${rounded(performance.now() - start)} ms`);
      showAnswer(results, texts);
    },
    (error) => showStatus("", error.message),
  );
}

function offerPrompts(names) {
  const choices = names.map((name) => new Option(name, name));
  byId("prompt-name").replaceChildren(element("option", "", "the model's default"), ...choices);
  byId("prompt-field").hidden = names.length === 0;
}

// The texts stay, so that models can be compared on them. Returns whether the model takes any.
export function tryTextsOn(chosen) {
  model = chosen;
  task = Object.keys(ACTIONS).find((each) => model?.text && model.tasks.includes(each));
  question.cancel();
  showResults();
  byId("writing").hidden = !task;
  if (!task) return false;
  byId("query-field").hidden = task !== "rerank";
  setText("texts-title", `${task === "rerank" ? "Documents" : "Texts"}, one on each line`);
  setText("send", ACTIONS[task]);
  offerPrompts(task === "embed" ? model.text.prompt_names : []);
  if (wasAsked) send();
  else showCall(request());
  return true;
}

byId("writing").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
byId("writing").addEventListener("input", () => showCall(request()));
byId("prompt-name").addEventListener("change", send);
byId("texts").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  send();
});
