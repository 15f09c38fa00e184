// A line of values by round. It stretches to its box, so nothing is redrawn when the window changes.

import { svg } from "./dom.js";

export const share = (value, [low, high]) => (high > low ? (100 * (value - low)) / (high - low) : 50);

/** `points` are [round, value]; `describe` words one of them for its tooltip. */
export function line(points, { rounds, values, label, describe }) {
  const spots = points.map(([round, value]) => [share(round, rounds), 100 - share(value, values)]);
  const path = spots.map((spot) => spot.map((part) => part.toFixed(1)).join(" "));
  const dot = (at, kind, ...children) => svg("path", { class: kind, d: `M${at}h0` }, children);
  return svg(
    "svg",
    { class: "line", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
    svg("path", { class: "area", d: `M${spots[0][0]} 100L${path.join("L")}V100Z` }),
    svg("path", { class: "stroke", d: `M${path.join("L")}` }),
    dot(path.at(-1), "last"),
    points.map((point, index) => dot(path[index], "spot", svg("title", {}, describe(point)))),
  );
}
