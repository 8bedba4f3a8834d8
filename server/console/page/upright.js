// Draws a picture upright, as the server sees it.
//
// Browsers differ in the orientations that they heed. So a file reaches the browser's decoder
// without its EXIF data, and is turned here.

import { takeOrientation } from "./orientation.js";

const MOST_SIDE = 1600;

// For orientations 1 to 8: where the stored picture's x axis and y axis point.
const AXES = [
  [1, 0, 0, 1],
  [-1, 0, 0, 1],
  [-1, 0, 0, -1],
  [1, 0, 0, -1],
  [0, 1, 1, 0],
  [0, 1, -1, 0],
  [0, -1, -1, 0],
  [0, -1, 1, 0],
];

// Resolves to what drawUpright takes, and rejects a file that the browser cannot decode.
export async function decode(buffer) {
  const { parts, orientation } = await takeOrientation(new Uint8Array(buffer));
  const axes = AXES[orientation - 1] ?? AXES[0];
  return { bitmap: await createImageBitmap(new Blob(parts)), axes };
}

export function drawUpright({ bitmap, axes }, canvas) {
  const scale = Math.min(1, MOST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.ceil(side * scale));
  [canvas.width, canvas.height] = axes[0] === 0 ? [height, width] : [width, height];
  const context = canvas.getContext("2d");
  context.setTransform(...axes, canvas.width / 2, canvas.height / 2);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, -width / 2, -height / 2, width, height);
  bitmap.close();
}
