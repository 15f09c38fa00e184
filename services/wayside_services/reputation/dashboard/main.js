// Polls the service, and hands what it says to the panels.

import { Failure, get, keepToken, token } from "./api.js";
import { byId, fill, html, icon } from "./dom.js";
import { showFaults } from "./faults.js";
import { showRsus, showState, showVehicles } from "./fleet.js";
import { Past } from "./past.js";
import { showRounds, showScores } from "./rounds.js";
import { capital, clock } from "./words.js";

const POLL_MS = 1500;
const page = { find: "", offset: 0, limit: 10 };
const main = document.querySelector("main");

let past = null;
let heardAt = null;
let wake = () => {};
let isWanted = false;

function refreshSoon() {
  isWanted = true;
  wake();
}

async function refresh() {
  const asked = { ...page };
  const overview = await get("overview", asked);
  if (past?.run !== overview.run) past = new Past(overview.run);
  heardAt = Date.now() / 1000;
  try {
    await past.follow(overview);
  } catch (error) {
    // The store went away just now. The next overview says why, and this one is still worth showing.
    if (error.status !== 503) throw error;
  }
  showState(overview);
  showRsus(overview);
  showVehicles(overview, asked, past);
  showScores(overview, past);
  showRounds(overview, past);
  showFaults(overview, past.events);
  byId("safety").hidden = overview.safety_report_at === null;
  byId("sign-in").hidden = true;
  main.hidden = false;
  main.classList.remove("stale");
  document.title = `${capital(overview.status.state)} · Wayside`;
  if (overview.store_trouble === null) fill("trouble");
  else
    showTrouble(
      "The store cannot be reached.",
      "Rounds wait until it is back; their history may be incomplete.",
    );
}

function showTrouble(headline, advice) {
  fill("trouble", html("p", {}, icon("bad"), html("span", {}, html("strong", {}, headline), ` ${advice}`)));
}

function showOutage(status) {
  const shown = heardAt === null ? "" : ` Below is how things stood at ${clock(heardAt)}.`;
  const headline = status
    ? `The reputation service answers with error ${status}.`
    : "The reputation service cannot be reached.";
  showTrouble(headline, `This page keeps trying.${shown}`);
  main.classList.add("stale");
  document.title = "Unreachable · Wayside";
}

function askForToken() {
  fill("trouble");
  main.hidden = byId("safety").hidden = true;
  byId("sign-in").hidden = false;
  byId("wrong-token").hidden = token() === null;
  byId("token").focus();
  document.title = "Token needed · Wayside";
}

async function poll() {
  for (;;) {
    let needsToken = false;
    isWanted = false;
    try {
      await refresh();
    } catch (error) {
      needsToken = error.status === 401;
      if (needsToken) askForToken();
      else if (error instanceof Failure) showOutage(error.status);
      else reportError(error);
    }
    if (isWanted) continue;
    await new Promise((resolve) => {
      wake = resolve;
      if (!needsToken && !document.hidden) setTimeout(resolve, POLL_MS);
    });
  }
}

function turnTo(offset) {
  page.offset = Math.max(0, offset);
  refreshSoon();
}

/** A link cannot carry the token, and the report's styles would not pass this page's policy; so it is saved. */
async function saveSafetyReport() {
  const href = URL.createObjectURL(await get("safety", {}, "blob"));
  html("a", { href, download: "safety-report.html" }).click();
  URL.revokeObjectURL(href);
}

document.addEventListener("visibilitychange", () => document.hidden || refreshSoon());
byId("previous").addEventListener("click", () => turnTo(page.offset - page.limit));
byId("next").addEventListener("click", () => turnTo(page.offset + page.limit));
byId("find").addEventListener("input", (event) => {
  page.find = event.target.value.trim();
  turnTo(0);
});
byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken(byId("token").value.trim());
  event.target.reset();
  refreshSoon();
});
byId("safety").addEventListener("click", (event) => {
  if (token() === null) return;
  event.preventDefault();
  saveSafetyReport().catch(refreshSoon);
});
poll();
