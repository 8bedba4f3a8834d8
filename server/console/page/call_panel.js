// Shows the call that matches the page's request, in the chosen language, and copies it.

import { hasToken } from "./api.js";
import { CALLS } from "./calls.js";
import { byId, setText } from "./dom.js";

let reach; // As console/reach gives it.
let request; // As calls.js takes it.

function refresh() {
  if (!request) return;
  const language = byId("languages").querySelector(":checked").value;
  const server = { ...reach, url: location.href, needsToken: hasToken() };
  const hasTls = language === "curl" ? location.protocol === "https:" : reach.grpc?.tls;
  const authority = {
    curl: "--cacert FILE",
    python: "inferry.Tls(ca=FILE)",
    grpcurl: "-cacert FILE",
  };
  const notes = [
    server.needsToken && "Put your token in INFERRY_TOKEN first.",
    hasTls && `For a private CA, use ${authority[language]}.`,
  ];
  setText("call", CALLS[language](request, server));
  setText("call-note", notes.filter(Boolean).join(" "));
  setText("copied", "");
}

export function setReach(given) {
  reach = given;
  refresh();
}

export function showCall(given) {
  request = given;
  refresh();
}

byId("languages").addEventListener("change", refresh);

// navigator.clipboard does not exist over plain HTTP from another machine.
byId("copy").addEventListener("click", () => {
  getSelection().selectAllChildren(byId("call"));
  const isCopied = document.execCommand("copy");
  if (isCopied) getSelection().removeAllRanges();
  setText("copied", isCopied ? "Copied" : "Selected: copy it now");
});
