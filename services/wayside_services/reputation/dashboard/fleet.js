// The panels about now: the state, the RSUs and the vehicles.

import { badge, byId, emptyRow, fill, html, icon, muted, row } from "./dom.js";
import { line } from "./line.js";
import { capital, clock, count, plural } from "./words.js";

const TONES = { running: "good", finished: "good", waiting: "warn", paused: "idle" };
const PHASES = ["upload", "score", "seal", "recover"];

export function showState({ status }) {
  const tone = TONES[status.state];
  byId("now").dataset.tone = tone;
  fill("state", icon(tone), capital(status.state));
  fill("reason", capital(status.reason));

  const planned = status.rounds_planned === null ? "" : ` of ${count(status.rounds_planned)}`;
  const round = status.phase ? `Round ${count(status.round)}` : "No round is open";
  const current = PHASES.indexOf(status.phase);
  const step = (phase, index) =>
    html(
      "li",
      index === current ? { "aria-current": "step" } : { class: index < current ? "done" : "" },
      capital(phase),
    );
  fill(
    "progress",
    html("p", {}, html("strong", {}, round), muted(`${count(status.rounds_published)}${planned} published`)),
    html("ol", { "aria-label": "Phase" }, PHASES.map(step)),
  );
}

export function showRsus({ rsus, status, quorum }) {
  const spare = status.rsus_alive - quorum;
  const margin =
    spare < 0
      ? badge("bad", `${-spare} too few`)
      : spare
        ? badge("good", `${spare} to spare`)
        : badge("warn", "none to spare");
  const verifying = quorum > status.threshold ? `, ${quorum} to verify` : "";
  fill(
    "quorum",
    `${status.rsus_alive} of ${rsus.length} alive · any ${status.threshold} recover the model${verifying}`,
    margin,
  );
  fill("rsus", rsus.map(rsuTile));
}

function rsuTile(rsu) {
  const more = rsu.vehicle_count - rsu.vehicles.length;
  const users = [
    ...rsu.vehicles.map((name) => html("span", { class: "chip" }, name)),
    more > 0 && muted(`+${count(more)} more`),
  ];
  const silence = [
    capital(rsu.reason ?? "not heard yet"),
    rsu.last_seen && `last heard at ${clock(rsu.last_seen)}`,
  ];
  return html(
    "li",
    { class: rsu.alive ? "" : "down" },
    html(
      "h3",
      { title: rsu.address },
      html("span", {}, rsu.name),
      rsu.alive ? badge("good", "alive") : badge("bad", "down"),
    ),
    html(
      "p",
      {},
      rsu.alive
        ? rsu.vehicle_count
          ? users
          : muted("No vehicles")
        : muted(silence.filter(Boolean).join("; ")),
    ),
  );
}

export function showVehicles({ vehicles, vehicles_found: found, vehicles_known: known, status }, page, past) {
  fill("vehicles-note", `${count(status.vehicles_alive)} of ${count(known)} alive`);
  byId("pager").hidden =
    found <= page.limit && !page.find && !page.offset && document.activeElement !== byId("find");
  byId("previous").disabled = page.offset === 0;
  byId("next").disabled = page.offset + page.limit >= found;
  fill(
    "shown",
    vehicles.length > 0 &&
      `${count(page.offset + 1)}–${count(page.offset + vehicles.length)} of ${count(found)}`,
  );
  const { recent } = past;
  const nobody = page.find ? "No vehicle has such a name." : "No vehicle has been heard yet.";
  fill(
    "vehicles",
    vehicles.length ? vehicles.map((vehicle) => vehicleRow(vehicle, recent)) : emptyRow(4, nobody),
  );
}

function vehicleRow({ name, alive, revoked, rsu, reputation }, rounds) {
  const link = revoked
    ? badge("bad", "revoked")
    : alive
      ? badge("good", `via ${rsu}`)
      : badge("warn", "silent");
  const bar = html(
    "span",
    { class: "bar" },
    html("span", { style: { width: `${Math.round(100 * reputation)}%` } }),
  );
  return row(
    name,
    link,
    html("span", { class: "reputation" }, reputation.toFixed(2), bar),
    history(name, rounds),
  );
}

function history(name, rounds) {
  const judged = rounds.filter((round) => round.reputations.has(name));
  const points = judged.map((round) => [round.number, round.reputations.get(name)]);
  if (points.length === 0) return muted("none");
  return line(points, {
    rounds: [rounds[0].number, rounds.at(-1).number],
    values: [0, 1],
    label: `From ${points[0][1].toFixed(2)} to ${points.at(-1)[1].toFixed(2)} over ${plural(points.length, "round")}`,
    describe: ([round, value]) => `Round ${round}: ${value.toFixed(2)}`,
  });
}
