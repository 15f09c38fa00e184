// The panels about ended rounds: their scores and their outcomes.

import { badge, emptyRow, fill, html, muted, row } from "./dom.js";
import { line } from "./line.js";
import { capital, count, duration, plural, score } from "./words.js";

const ROUNDS_LISTED = 8;

export function showScores({ rounds_unscored: unscored }, past) {
  const series = new Map();
  for (const round of past.rounds) {
    for (const [name, value] of Object.entries(round.metrics ?? {})) {
      if (!series.has(name)) series.set(name, []);
      series.get(name).push([round.number, value]);
    }
  }
  const notes = [
    unscored.length > 0 && `${plural(unscored.length, "model")} being scored`,
    series.size > 0 && past.stride > 1 && `one in ${count(past.stride)} of the older rounds is drawn`,
  ];
  fill("scores-note", notes.filter(Boolean).join(" · "));
  const none = html("p", { class: "empty" }, "No model has been scored yet.");
  fill("scores", series.size ? [...series].map(([name, points]) => chart(name, points)) : none);
}

function chart(name, points) {
  const [[firstRound, first], [lastRound, last]] = [points[0], points.at(-1)];
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const ends = (kind, start, end) =>
    html(
      "div",
      { class: kind, "aria-hidden": true },
      [...new Set([start, end])].map((text) => html("span", {}, text)),
    );
  return html(
    "figure",
    {},
    html("figcaption", {}, muted(name), html("strong", {}, score(last))),
    ends("values", score(high), score(low)),
    line(points, {
      rounds: [firstRound, lastRound],
      values: [low, high],
      label: `${name} went from ${score(first)} in round ${firstRound} to ${score(last)} in round ${lastRound}`,
      describe: ([round, value]) => `Round ${round}: ${score(value)}`,
    }),
    ends(
      "axis",
      ...[firstRound, lastRound].map((round) => `${round === firstRound ? "round " : ""}${count(round)}`),
    ),
  );
}

export function showRounds({ rounds_ended: ended, status, rsus }, past) {
  const aborted = ended - status.rounds_published;
  fill("rounds-note", `${count(status.rounds_published)} published · ${count(aborted)} aborted`);
  const rows = past.recent
    .slice(-ROUNDS_LISTED)
    .reverse()
    .map((round) => roundRow(round, rsus));
  fill("rounds", ended ? rows : emptyRow(6, "No round has ended yet."));
}

function roundRow(round, rsus) {
  const isPublished = round.state === "published";
  const answered = [...round.rsus, ...round.wrong_rsus];
  const silent = rsus.map((rsu) => rsu.name).filter((name) => !answered.includes(name));
  const published = round.verified
    ? badge("good", "published, verified")
    : badge("warn", "published, unverified");
  const unlisted = round.rejected_count - Object.keys(round.rejected).length;
  const blame = (name, text) => [html("strong", {}, name), ` ${text}`];
  const notes = [
    round.reason && capital(round.reason),
    ...round.wrong_rsus.map((rsu) => blame(rsu, "gave a wrong share and was left out")),
    ...Object.entries(round.rejected).map(([vehicle, why]) => blame(vehicle, `was rejected: ${why}`)),
    unlisted > 0 && `and ${count(unlisted)} more`,
    isPublished && silent.length > 0 && muted(`No answer from ${silent.join(", ")}`),
  ];
  return row(
    html("strong", {}, count(round.number)),
    isPublished ? published : badge("bad", round.state),
    isPublished && `${count(round.selected_count)} selected`,
    isPublished && `${answered.length} of ${rsus.length} answered`,
    duration(round.seconds),
    notes.filter(Boolean).map((note) => html("p", {}, note)),
  );
}
