// The faults panel: a lane of time for each member in trouble, and the same events in words.

import { fill, html, icon, muted } from "./dom.js";
import { share } from "./line.js";
import { clock, count } from "./words.js";

const MOST_LANES = 6;
const TONES = {
  down: "bad",
  aborted: "bad",
  "wrong-answer": "bad",
  refused: "warn",
  rejected: "warn",
  up: "good",
};
const LEADS = {
  down: "went down: ",
  aborted: "aborted the round: ",
  refused: "refused: ",
  rejected: "was rejected: ",
};

const toneOf = (event) => TONES[event.kind] ?? "note";
const isFault = (event) => ["bad", "warn"].includes(toneOf(event));
const wording = (event) => (LEADS[event.kind] ?? "") + event.text;

export function showFaults({ time: now }, events) {
  const newestFirst = [...events].reverse();
  const subjects = [...new Set(newestFirst.filter(isFault).map((event) => event.subject))];
  const span = [events[0]?.time, now];
  const lanes = subjects
    .slice(0, MOST_LANES)
    .sort()
    .map((subject) => lane(subject, events, span));
  fill("legend", subjects.length ? [html("span", { class: "outage" }), "out of reach"] : "none recorded");
  fill(
    "lanes",
    lanes,
    lanes.length > 0 && html("div", { class: "axis" }, muted(clock(span[0])), muted("now")),
  );
  fill("events", newestFirst.map(item));
}

function lane(subject, events, span) {
  const at = (time) => `${share(time, span).toFixed(1)}%`;
  const own = events.filter((event) => event.subject === subject && toneOf(event) !== "note");
  // A service that starts again has forgotten who was down, so nothing is claimed past its start.
  const endings = events.filter(
    (event) => event.kind === "started" || (event.kind === "up" && event.subject === subject),
  );
  const outage = ({ time }) => {
    const end = endings.find((event) => event.time > time)?.time ?? span[1];
    return html("span", { class: "outage", style: { left: at(time), right: `calc(100% - ${at(end)})` } });
  };
  const mark = (event) =>
    html(
      "span",
      { class: "mark", title: wording(event), style: { left: at(event.time) } },
      icon(toneOf(event)),
    );
  return [
    html("span", { class: "subject" }, subject),
    html("div", { class: "lane" }, own.filter((event) => event.kind === "down").map(outage), own.map(mark)),
  ];
}

function item(event) {
  const isAboutFleet = toneOf(event) === "note";
  return html(
    "li",
    {},
    html("time", { class: "muted" }, clock(event.time)),
    icon(toneOf(event)),
    html(
      "span",
      {},
      !isAboutFleet && [html("strong", {}, event.subject), " "],
      wording(event),
      event.round > 0 && muted(` · round ${count(event.round)}`),
    ),
  );
}
