// Numbers and times as people read them.

const DAY_S = 86400;
const COUNT = new Intl.NumberFormat("en");
const SCORE = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "short", timeStyle: "short", hourCycle: "h23" });

export const count = COUNT.format;
export const score = SCORE.format;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const clock = (seconds) => (Date.now() / 1000 - seconds < DAY_S ? TIME : DATE).format(seconds * 1000);

export function duration(seconds) {
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
