// Starts the page: asks for the token if need be, and keeps the models and their traffic fresh.

import { ask, forgetToken, hasToken, keepToken, patience } from "./api.js";
import { setReach } from "./call_panel.js";
import { byId, setText } from "./dom.js";
import { showTraffic } from "./live.js";
import { chosenName, refreshDetails, showIndex, showRates } from "./models.js";
import { Traffic } from "./traffic.js";

const PAUSE_MS = 1000;

const traffic = new Traffic();
let knowsServer = false;

function showConnection(text, kind, trouble = "") {
  setText("connection", text);
  byId("connection").className = `state ${kind}`;
  setText("trouble", trouble);
  byId("console").classList.toggle("stale", trouble !== "");
}

async function refresh() {
  const signal = patience();
  if (!knowsServer) {
    const server = await ask("v2", { signal });
    setReach(await ask("console/reach", { signal }));
    // The name is the server's --id.
    setText("server", server.version + (server.name === "inferry" ? "" : ` · ${server.name}`));
    knowsServer = true;
  }
  const index = await ask("v2/repository/index", { method: "POST", signal });
  const statistics = await ask("v2/models/stats", { signal });
  traffic.add(performance.now() / 1000, statistics.model_stats);
  await refreshDetails();
  byId("console").hidden = false;
  byId("forget").hidden = !hasToken();
  showIndex(index);
  showRates(traffic);
  showTraffic(traffic, chosenName());
  showConnection("Live", "ready");
}

function askForToken() {
  setText("gate-error", hasToken() ? "The server does not accept that token." : "");
  forgetToken();
  setText("server", "");
  showIndex([]);
  byId("console").hidden = true;
  byId("forget").hidden = true;
  byId("gate").hidden = false;
  byId("token").focus();
  showConnection("Locked", "");
}

async function poll() {
  try {
    if (!document.hidden || !knowsServer) await refresh();
  } catch (error) {
    // Asking on would only fill the server's log.
    if (error.status === 401) return askForToken();
    // It may come back as another version, or on other ports.
    knowsServer = false;
    showConnection(
      error.status ? "Waiting" : "Offline",
      "failed",
      `Trying again: ${error.message}`,
    );
  }
  setTimeout(poll, PAUSE_MS);
}

// A change of token starts the page afresh, so that nothing of the old one stays on it.
byId("gate").addEventListener("submit", (event) => {
  event.preventDefault();
  const token = byId("token").value.trim();
  if (!/^[!-~]+$/.test(token)) {
    return setText("gate-error", "A token is printable ASCII, without spaces.");
  }
  keepToken(token);
  location.reload();
});

byId("forget").addEventListener("click", () => {
  forgetToken();
  location.reload();
});

addEventListener("hashchange", () => showTraffic(traffic, chosenName()));
poll();
