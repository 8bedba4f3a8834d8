// Sends a picture to the chosen model, and shows its boxes or labels beside the matching call.

import { ask, Latest } from "./api.js";
import { showCall } from "./call_panel.js";
import { pathOf } from "./calls.js";
import { classRow, coloured, labelOf } from "./classes.js";
import { byId, counted, element, percent, rounded, setText } from "./dom.js";
import { drawShapes } from "./shapes.js";
import { decode, drawUpright } from "./upright.js";

const [drawing, question] = [new Latest(), new Latest()];
let model;
let task; // Unset unless the model can detect or classify pictures.
let file;

function request() {
  const score = byId("score");
  const minScore = task === "detect" && score.value !== "" ? score.valueAsNumber : undefined;
  return { model: model.name, task, file: file?.name ?? "picture.jpg", minScore };
}

function boxOf(found, { width, height }) {
  const box = element(
    "div",
    "box",
    element("span", "", labelOf(found), ` ${percent(found.probability)}`),
  );
  box.style.left = `${(100 * found.x_min) / width}%`;
  box.style.top = `${(100 * found.y_min) / height}%`;
  box.style.width = `${(100 * (found.x_max - found.x_min)) / width}%`;
  box.style.height = `${(100 * (found.y_max - found.y_min)) / height}%`;
  // There, a label would run off the picture.
  box.classList.toggle("at-right", found.x_min > 0.7 * width);
  box.classList.toggle("shaped", Boolean(found.polygon));
  return coloured(box, found);
}

function resultOf(found) {
  const row = classRow(found);
  if (found.x_min === undefined) return row;
  const corners = [found.x_min, found.y_min, found.x_max, found.y_max].map(Math.round);
  row.append(element("span", "corners quiet", `(${corners.join(", ")})`));
  return coloured(row, found);
}

const withNested = ({ detections = [] }) => detections.flatMap((one) => [one, ...withNested(one)]);

function showAnswer(outcome, answer = {}, error = "") {
  const [detections, classes] = [withNested(answer), answer.classes ?? []];
  drawShapes(byId("shapes"), detections, answer);
  setText("outcome", outcome);
  setText("try-error", error);
  // The best is drawn last, on top.
  byId("boxes").replaceChildren(...detections.map((found) => boxOf(found, answer)).reverse());
  byId("results").replaceChildren(...[...detections, ...classes].map(resultOf));
}

function send() {
  question.cancel();
  if (task) showCall(request());
  showAnswer(task && file ? "Asking…" : "");
  if (!task || !file) return;
  const start = performance.now();
  question.run(
    (signal) => ask(pathOf(request()), { method: "POST", body: file, signal }),
    (answer) => {
      const found = answer.detections ? counted(answer.detections.length, "object") : "Top labels";
      showAnswer(`${found}, after ${rounded(performance.now() - start)} ms`, answer);
    },
    (error) => showAnswer("", {}, error.message),
  );
}

function showFrame(isShown) {
  byId("frame").hidden = !isShown;
  byId("invitation").hidden = isShown;
}

function take(given) {
  if (!given || !task) return;
  file = given;
  showFrame(false);
  drawing.run(
    async () => decode(await given.arrayBuffer()),
    (picture) => {
      const canvas = byId("photo");
      drawUpright(picture, canvas);
      canvas.ariaLabel = given.name;
      byId("frame").style.setProperty("--ratio", canvas.width / canvas.height);
      showFrame(true);
    },
    () => {}, // The server's reply says better what is wrong with it.
  );
  send();
}

// The picture stays, so that models can be compared on it. Returns whether the model takes one.
export function tryPicturesOn(chosen) {
  model = chosen;
  task = ["detect", "classify"].find((each) => model?.tasks.includes(each) && !model.text);
  byId("stage").hidden = byId("choose").hidden = !task;
  byId("score-field").hidden = task !== "detect";
  send();
  return Boolean(task);
}

byId("choose").addEventListener("click", () => byId("file").click());
byId("invitation").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  take(target.files[0]);
  // Or choosing the same file again would do nothing.
  target.value = "";
});
byId("score").addEventListener("change", send);

const isTextForField = ({ target, dataTransfer }) =>
  byId("writing").contains(target) && !dataTransfer.types.includes("Files");

// The whole page takes a drop, which the browser would otherwise open in its place.
addEventListener("dragover", (event) => {
  if (isTextForField(event)) return;
  event.preventDefault();
  byId("stage").classList.add("inviting");
});
addEventListener("dragleave", () => byId("stage").classList.remove("inviting"));
addEventListener("drop", (event) => {
  if (isTextForField(event)) return;
  event.preventDefault();
  byId("stage").classList.remove("inviting");
  take(event.dataTransfer.files[0]);
});
addEventListener("paste", (event) => take(event.clipboardData.files[0]));
