// The list of models, and the facts of the one that the address's fragment names.

import { ask, Latest, modelPath, patience } from "./api.js";
import { byId, element, rounded, setText } from "./dom.js";
import { tryPicturesOn } from "./picture.js";
import { showPlanOf } from "./plan.js";
import { clearSlowest, refreshSlowest } from "./slowest.js";
import { tryTextsOn } from "./text.js";

const description = new Latest();
let models = new Map(); // From a name to its entries in the index, in order of version.
let items = new Map(); // From a name to its link and rate in the list.
let listed; // What the list was made from.
let served; // The model whose details are shown, as {name, version}.
let described; // What those details were made from.

export function chosenName() {
  const name = new URLSearchParams(location.hash.slice(1)).get("model");
  return name ?? models.keys().next().value;
}

// The entry that answers requests.
const answering = (entries) => entries.findLast((entry) => entry.state === "READY");

function stateOf({ state, reason }) {
  if (reason === "loads on demand") return "on-demand";
  if (state === "UNAVAILABLE") return reason === "unloaded" || !reason ? "unloaded" : "failed";
  return state.toLowerCase();
}

function listItem(name, entries) {
  const state = stateOf(answering(entries) ?? entries.at(-1));
  const isTroubled = state === "ready" && entries.some((entry) => entry.reason);
  const rate = element("span", "rate");
  const label = isTroubled
    ? element("span", "state warning", "ready, with a failed load")
    : element("span", `state ${state}`, state);
  const link = element("a", "", element("bdi", "name", name), label, rate);
  link.href = `#${new URLSearchParams({ model: name })}`;
  link.addEventListener("click", (event) => {
    // From the keyboard, the rest of the list would lie between the link and the model.
    if (event.detail === 0) setTimeout(() => byId("name").focus());
  });
  return { link, rate };
}

export function showIndex(index) {
  const text = JSON.stringify(index);
  if (text === listed) return;
  listed = text;
  const focused = [...items].find(([, { link }]) => link === document.activeElement)?.[0];
  models = Map.groupBy(index, (entry) => entry.name);
  items = new Map([...models].map(([name, entries]) => [name, listItem(name, entries)]));
  byId("models").replaceChildren(...[...items.values()].map(({ link }) => element("li", "", link)));
  items.get(focused)?.link.focus();
  showChosen();
}

export function showRates(traffic) {
  for (const [name, { rate }] of items) {
    const answered = traffic.latest(name)?.rate;
    rate.textContent = answered ? `${rounded(answered)}/s` : "";
  }
}

function showChosen() {
  const name = chosenName();
  const entries = models.get(name) ?? [];
  for (const [each, { link }] of items) link.ariaCurrent = each === name ? "page" : null;
  const title = models.has(name) ? name : models.size > 0 ? "No such model" : "No models yet";
  setText("name", title);
  document.title = models.has(name) ? `${name} · Inferry` : "Inferry";
  byId("versions").replaceChildren(...entries.map(versionBadge));
  byId("reasons").replaceChildren(...entries.flatMap(reasonNotice));
  const version = answering(entries)?.version;
  showServed(version === undefined ? undefined : { name, version });
}

function versionBadge(entry) {
  const state = stateOf(entry);
  return element(
    "li",
    `state ${state}`,
    entry.version ? `version ${entry.version} ${state}` : state,
  );
}

// Asking for a model's metadata loads it. The index then shows how that went.
function loadNotice(name) {
  const button = element("button", "", "Load it now");
  const words = element("span", "", "It loads at its first request. ");
  button.addEventListener("click", () => {
    button.disabled = true;
    ask(`v2/models/${encodeURIComponent(name)}`).catch((error) => {
      words.textContent = `${error.message} `;
      button.disabled = false;
    });
  });
  return element("p", "", words, button);
}

function reasonNotice(entry) {
  if (stateOf(entry) === "on-demand") return loadNotice(entry.name);
  if (!entry.reason || stateOf(entry) === "unloaded") return [];
  const title =
    entry.state === "READY"
      ? `Version ${entry.version} is still serving, but the changed files did not load`
      : `${entry.version ? `Version ${entry.version}` : "The model"} did not load`;
  return element("p", "notice", element("strong", "", title), entry.reason);
}

function showServed(model) {
  if (model?.name === served?.name && model?.version === served?.version) return;
  served = model;
  described = undefined;
  description.cancel();
  clearSlowest();
  setText("details-error", "");
  showDetails(undefined);
  refreshDetails();
}

// A version's files may be replaced with no sign of it in the index.
export async function refreshDetails() {
  if (!served) return;
  await description.run(
    (signal) => ask(modelPath(served), { signal: AbortSignal.any([signal, patience()]) }),
    (details) => {
      setText("details-error", "");
      if (JSON.stringify(details) === described) return;
      described = JSON.stringify(details);
      showDetails({ ...served, ...details });
    },
    (error) => setText("details-error", error.message),
  );
  if (served) await refreshSlowest(served.name);
}

function showDetails(model) {
  byId("served").hidden = !model;
  byId("facts").replaceChildren(...(model ? factsOf(model) : []));
  byId("inputs").replaceChildren(...(model?.inputs ?? []).map(tensorRow));
  byId("outputs").replaceChildren(...(model?.outputs ?? []).map(tensorRow));
  const [takesPictures, takesTexts] = [tryPicturesOn(model), tryTextsOn(model)];
  setText("try-title", takesTexts ? "Try some text" : "Try a picture");
  byId("try").hidden = !takesPictures && !takesTexts;
  byId("no-pictures").hidden = !byId("try").hidden;
  showPlanOf(model);
}

const definition = (term, ...text) =>
  element("div", "", element("dt", "", term), element("dd", "", ...text));

function factsOf(model) {
  const kibibytes = model.weight_bytes / 1024;
  const weights =
    kibibytes < 1024 ? `${rounded(kibibytes)} KiB` : `${rounded(kibibytes / 1024)} MiB`;
  return [
    definition("Tasks", model.tasks.join(", ")),
    definition("Runs on", model.contexts),
    definition("Weights", weights),
    ...(model.label_count > 0 ? [definition("Labels", model.label_count)] : []),
    ...(model.text ? [definition("Maximum length", `${model.text.max_tokens} tokens`)] : []),
    ...(model.text?.dimensions ? [definition("Dimensions", model.text.dimensions)] : []),
    definition("Batches", model.unbatchable_reason ? `no: ${model.unbatchable_reason}` : "yes"),
  ];
}

const tensorRow = ({ name, type, layout }) => definition(name, layout ? `${type} ${layout}` : type);

addEventListener("hashchange", showChosen);
