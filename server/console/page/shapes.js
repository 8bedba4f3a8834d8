// Draws the masks, polygons and keypoints of detections over their picture.

import { hueOf } from "./classes.js";

const MOST_SIDE = 1600;
// The chains of limbs that join COCO's 17 keypoints of a person.
const LIMBS = [
  [3, 1, 0, 2, 4],
  [9, 7, 5, 6, 8, 10],
  [5, 11, 13, 15],
  [6, 12, 14, 16],
  [11, 12],
];
const isSeen = (point) => point.score >= 0.5;

// One path, so that the edges of its columns leave no seams.
function fillMask(context, { size: [height], counts }) {
  context.beginPath();
  let at = 0;
  counts.forEach((count, index) => {
    const end = at + count;
    while (index % 2 === 1 && at < end) {
      const length = Math.min(end - at, height - (at % height));
      context.rect(Math.floor(at / height), at % height, 1, length);
      at += length;
    }
    at = end;
  });
  context.globalAlpha = 0.45;
  context.fill();
  context.globalAlpha = 1;
}

function trace(context, points) {
  context.beginPath();
  for (const { x, y } of points) context.lineTo(x, y);
  context.closePath();
  context.stroke();
}

function drawKeypoints(context, points) {
  for (const chain of points.length === 17 ? LIMBS : []) {
    const limbs = chain.slice(1).map((end, i) => [points[chain[i]], points[end]]);
    for (const limb of limbs) if (limb.every(isSeen)) trace(context, limb);
  }
  for (const { x, y } of points.filter(isSeen)) {
    context.beginPath();
    context.arc(x, y, 1.5 * context.lineWidth, 0, 2 * Math.PI);
    context.fill();
  }
}

export function drawShapes(canvas, objects, { width = 1, height = 1 }) {
  const scale = Math.min(1, MOST_SIDE / Math.max(width, height));
  // Setting the size also clears it.
  [canvas.width, canvas.height] = [width, height].map((side) => Math.ceil(side * scale));
  const context = canvas.getContext("2d");
  context.scale(scale, scale);
  context.lineWidth = Math.max(Math.sqrt(width * height) / 200, 1.5);
  for (const found of objects) {
    context.fillStyle = context.strokeStyle = `oklch(78% 0.15 ${hueOf(found)})`;
    if (found.mask) fillMask(context, found.mask);
    if (found.polygon) trace(context, found.polygon);
    drawKeypoints(context, found.keypoints ?? []);
  }
}
