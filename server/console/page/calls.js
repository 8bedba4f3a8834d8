// The calls that ask what the page has asked. They name the token's variable, never the token.
//
// A request is {model, task, file, minScore} for a picture, or {model, task, fields} for texts,
// where `fields` is the JSON body. A server is {url, needsToken, http, grpc}, where the last two
// are as in the reply of console/reach.

// What a terminal acts on, or what hides or reorders the text around it.
const UNSEEN = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

const hex = (number, digits) => number.toString(16).padStart(digits, "0");

function shellWord(text) {
  if (/^[\w@%+:,./-]+$/.test(text)) return text;
  const asBytes = (character) =>
    Array.from(new TextEncoder().encode(character), (byte) => `\\x${hex(byte, 2)}`).join("");
  return `'${text.replaceAll("'", "'\\''").replace(UNSEEN, (each) => `'$'${asBytes(each)}''`)}'`;
}

const pythonString = (text) =>
  JSON.stringify(text).replace(UNSEEN, (each) => `\\U${hex(each.codePointAt(0), 8)}`);

const TOKEN_HEADER = '-H "Authorization: Bearer $INFERRY_TOKEN"';
const NO_GRPC = "# The server's gRPC port is closed.";

// The lines of one command, from lists of words of which some are false.
const command = (...lines) =>
  lines
    .map((words) => words.filter(Boolean).join(" "))
    .filter(Boolean)
    .join(" \\\n  ");

function grpcAddress({ url, grpc }) {
  const host = grpc.host.includes(":") ? `[${grpc.host}]` : grpc.host;
  return `${host || new URL(url).hostname}:${grpc.port}`;
}

export function pathOf({ model, task, minScore }) {
  const query = minScore === undefined ? "" : `?min_score=${minScore}`;
  return `v1/models/${encodeURIComponent(model)}:${task}${query}`;
}

function curl(request, server) {
  // To curl, a file named - is its standard input.
  const file = request.file === "-" ? "./-" : request.file;
  const body = request.fields ? JSON.stringify(request.fields) : `@${file}`;
  return command(
    ["curl", "--data-binary", shellWord(body)],
    [server.http.needs_certificate && "--cert client.crt --key client.key"],
    [server.needsToken && TOKEN_HEADER],
    [shellWord(new URL(pathOf(request), server.url).href)],
  );
}

function pythonOfPicture({ model, task, file, minScore }) {
  const given = [pythonString(model), pythonString(file)];
  if (minScore !== undefined) given.push(`min_score=${minScore}`);
  return `${task}(${given.join(", ")})`;
}

function pythonOfTexts({ model, task, fields }) {
  const { query, documents, texts = documents, prompt_name: prompt } = fields;
  const method = { embed: "embed_batch", rerank: "rerank", classify: "classify_text_batch" }[task];
  const given = [
    pythonString(model),
    query !== undefined && pythonString(query),
    `[\n${texts.map((text) => `        ${pythonString(text)},\n`).join("")}    ]`,
    prompt !== undefined && `prompt_name=${pythonString(prompt)}`,
  ];
  return `${method}(${given.filter(Boolean).join(", ")})`;
}

function python(request, server) {
  if (!server.grpc) return NO_GRPC;
  const { tls, needs_certificate: isMutual } = server.grpc;
  const options = [
    pythonString(grpcAddress(server)),
    tls && (isMutual ? 'tls=inferry.Tls(cert="client.crt", key="client.key")' : "tls=True"),
    server.needsToken && 'token=os.environ["INFERRY_TOKEN"]',
  ];
  const [address, ...more] = options.filter(Boolean);
  const lines = [address, ...more].map((option) => `    ${option},\n`).join("");
  return [
    ...(server.needsToken ? ["import os"] : []),
    "import inferry",
    "",
    `with inferry.Client(${more.length > 0 ? `\n${lines}` : address}) as client:`,
    `    found = client.${(request.fields ? pythonOfTexts : pythonOfPicture)(request)}`,
    "print(found)",
  ].join("\n");
}

function printMessage({ model, file, minScore, fields }) {
  if (fields) return `printf %s ${shellWord(JSON.stringify({ model, ...fields }))}`;
  const score = minScore === undefined ? "" : ` "min_score": ${minScore},`;
  // The picture goes through the shell's own printf and a pipe: it is too long for an argument.
  return command(
    ["printf", `'{"model": %s,${score} "images": ["%s"]}'`],
    [shellWord(JSON.stringify(model)), `"$(base64 < ${shellWord(file)} | tr -d '\\n')"`],
  );
}

const GRPC_METHODS = {
  detect: "ObjectDetector/Detect",
  classify: "Predictor/Classify",
  embed: "Predictor/Embed",
  rerank: "Predictor/Rerank",
};

function grpcurl(request, server) {
  if (!server.grpc) return NO_GRPC;
  const call = command(
    ["grpcurl", !server.grpc.tls && "-plaintext", "-emit-defaults -d @"],
    [server.grpc.needs_certificate && "-cert client.crt -key client.key"],
    [server.needsToken && TOKEN_HEADER],
    [shellWord(grpcAddress(server)), `inferry.v1.${GRPC_METHODS[request.task]}`],
  );
  return `${printMessage(request)} |\n${call}`;
}

export const CALLS = { curl, python, grpcurl };
