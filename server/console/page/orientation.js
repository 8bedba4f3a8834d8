// Finds a picture's orientation where the server does: in its EXIF data, which a PNG may hold as
// a raw profile, and failing that in its XMP.

const ORIENTATION_TAG = 0x0112;
const EXIF_PREFIX = "Exif\0\0";
const XMP_PREFIX = "http://ns.adobe.com/xap/1.0/\0";
const RAW_PROFILE = "Raw profile type exif";
const XMP_IN_PNG = "XML:com.adobe.xmp";
const MOST_TEXT_BYTES = 1 << 20;

const textOf = (bytes) => new TextDecoder("latin1").decode(bytes);
const textAt = (bytes, at, length) => textOf(bytes.subarray(at, at + length));
const viewOf = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

// Undefined if it states none.
function orientationInExif(exif) {
  const tiff = textAt(exif, 0, 6) === EXIF_PREFIX ? exif.subarray(6) : exif;
  const view = viewOf(tiff);
  const isLittle = textAt(tiff, 0, 2) === "II";
  try {
    const table = view.getUint32(4, isLittle);
    for (let i = 0; i < view.getUint16(table, isLittle); ++i) {
      const entry = table + 2 + 12 * i;
      if (view.getUint16(entry, isLittle) !== ORIENTATION_TAG) continue;
      const isLong = [4, 9].includes(view.getUint16(entry + 2, isLittle));
      return isLong ? view.getUint32(entry + 8, isLittle) : view.getUint16(entry + 8, isLittle);
    }
  } catch {
    // It is cut short, and the server ignores it too.
  }
  return undefined;
}

// Nothing, if it is damaged or too long.
async function inflate(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  const reader = stream.getReader();
  let text = "";
  try {
    while (text.length <= MOST_TEXT_BYTES) {
      const { done, value } = await reader.read();
      if (done) return text;
      text += textOf(value);
    }
  } catch {
    // The picture is still worth showing.
  }
  return "";
}

// Of a PNG's tEXt, zTXt or iTXt chunk, from the bytes after its keyword.
function textInChunk(kind, bytes) {
  if (kind === "tEXt") return textOf(bytes);
  if (kind === "zTXt") return inflate(bytes.subarray(1));
  const text = bytes.subarray(bytes.indexOf(0, bytes.indexOf(0, 2) + 1) + 1);
  return bytes[0] === 0 ? textOf(text) : inflate(text);
}

// Three lines of heading, and then hexadecimal digits.
function exifInProfile(profile) {
  const pairs = profile.split("\n").slice(3).join("").match(/\w\w/g) ?? [];
  return Uint8Array.from(pairs, (pair) => parseInt(pair, 16));
}

// These three give the file's `exif` and `xmp`, and its `parts` without the EXIF data.

async function splitJpeg(bytes) {
  const view = viewOf(bytes);
  const found = { parts: [] };
  const pieces = [];
  let kept = 0;
  // Up to the start of the scan.
  for (let at = 2, end; at + 4 <= bytes.length && bytes[at + 1] !== 0xda; at = end) {
    const isPadding = bytes[at] !== 0xff || bytes[at + 1] === 0xff;
    end = isPadding ? at + 1 : at + 2 + view.getUint16(at + 2);
    if (isPadding || bytes[at + 1] !== 0xe1) continue;
    const data = bytes.subarray(at + 4, end);
    if (textAt(data, 0, XMP_PREFIX.length) === XMP_PREFIX) found.xmp = textOf(data);
    if (textAt(data, 0, EXIF_PREFIX.length) !== EXIF_PREFIX) continue;
    pieces.push(data.subarray(EXIF_PREFIX.length));
    found.parts.push(bytes.subarray(kept, at));
    kept = end;
  }
  found.parts.push(bytes.subarray(kept));
  found.exif = new Uint8Array(await new Blob(pieces).arrayBuffer());
  return found;
}

async function splitPng(bytes) {
  const view = viewOf(bytes);
  const found = { parts: [bytes] };
  const texts = new Map();
  let inText;
  for (let at = 8, end; at + 12 <= bytes.length; at = end + 4) {
    end = at + 8 + view.getUint32(at);
    const [kind, data] = [textAt(bytes, at + 4, 4), bytes.subarray(at + 8, end)];
    if (kind === "eXIf" && !found.exif) {
      found.exif = data;
      found.parts = [bytes.subarray(0, at), bytes.subarray(end + 4)];
    } else if (["tEXt", "zTXt", "iTXt"].includes(kind)) {
      const gap = data.indexOf(0);
      if (kind === "tEXt" && textAt(data, 0, gap) === "exif") inText = data.subarray(gap + 1);
      texts.set(textAt(data, 0, gap), () => textInChunk(kind, data.subarray(gap + 1)));
    }
  }
  found.exif ??= inText ?? exifInProfile((await texts.get(RAW_PROFILE)?.()) ?? "");
  found.xmp = await texts.get(XMP_IN_PNG)?.();
  return found;
}

function splitWebp(bytes) {
  const view = viewOf(bytes);
  const found = { parts: [bytes] };
  for (let at = 12, length; at + 8 <= bytes.length; at += 8 + length + (length % 2)) {
    length = view.getUint32(at + 4, true);
    const [kind, data] = [textAt(bytes, at, 4), bytes.subarray(at + 8, at + 8 + length)];
    if (kind === "XMP ") found.xmp ??= textOf(data);
    if (kind !== "EXIF" || found.exif) continue;
    found.exif = data;
    // Renamed, since the file's header counts its bytes.
    found.parts = [bytes.subarray(0, at), "JUNK", bytes.subarray(at + 4)];
  }
  return found;
}

function split(bytes) {
  if (bytes[0] === 0xff && bytes[1] === 0xd8) return splitJpeg(bytes);
  if (textAt(bytes, 1, 3) === "PNG") return splitPng(bytes);
  return textAt(bytes, 8, 4) === "WEBP" ? splitWebp(bytes) : { parts: [bytes] };
}

// Resolves to the orientation, and to the parts of a file that no browser will turn by itself.
export async function takeOrientation(bytes) {
  const { parts, exif = new Uint8Array(), xmp = "" } = await split(bytes);
  const inXmp = Number(/tiff:Orientation(?:="|>)(\d)/.exec(xmp)?.[1] ?? 1);
  return { parts, orientation: orientationInExif(exif) ?? inXmp };
}
