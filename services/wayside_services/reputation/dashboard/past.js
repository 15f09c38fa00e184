// The rounds and events that the page shows. It holds a bounded number, and fetches only what changed.

import { get } from "./api.js";

const RECENT = 30;
const MOST_SAMPLES = 64;

const countTo = (length) => Array.from({ length }, (_, index) => index + 1);

export class Past {
  events = [];
  /** Before the recent rounds, every `stride`-th is held. It doubles, so held samples stay of use. */
  stride = 1;
  #rounds = new Map();
  #unscored = new Set();
  #lastEventAt = null;

  constructor(run) {
    this.run = run;
  }

  /** Oldest first. */
  get rounds() {
    return [...this.#rounds.values()].sort((one, other) => one.number - other.number);
  }

  get recent() {
    return this.rounds.slice(-RECENT);
  }

  async follow(overview) {
    if (overview.last_event_at !== this.#lastEventAt) {
      this.events = await get("events");
      this.#lastEventAt = overview.last_event_at;
    }
    if (overview.store_trouble === null) await this.#followRounds(overview);
  }

  async #followRounds({ rounds_ended: ended, rounds_unscored: unscored }) {
    const older = Math.max(0, ended - RECENT);
    while (older / this.stride > MOST_SAMPLES) this.stride *= 2;
    const samples = countTo(Math.ceil(older / this.stride)).map((index) => 1 + (index - 1) * this.stride);
    const recent = countTo(ended - older).map((index) => older + index);

    // Scores come after their round. Once any model has left the queue, the unscored are asked for again.
    const queueMoved = [...this.#unscored].some((number) => !unscored.includes(number));
    const isStale = (number) =>
      !this.#rounds.has(number) || (queueMoved && this.#rounds.get(number).metrics === null);
    await this.#fetch(recent.filter(isStale), true);
    await this.#fetch(
      samples.filter((number) => !this.#rounds.has(number)),
      false,
    );
    this.#unscored = new Set(unscored);

    const wanted = new Set([...samples, ...recent]);
    for (const number of this.#rounds.keys()) if (!wanted.has(number)) this.#rounds.delete(number);
  }

  async #fetch(numbers, reputations) {
    if (numbers.length === 0) return;
    const query = [...numbers.map((number) => ["round", number]), ["reputations", reputations]];
    for (const round of await get("summaries", query)) {
      // A Map, because a vehicle may be called "constructor".
      this.#rounds.set(round.number, {
        ...round,
        reputations: new Map(Object.entries(round.reputations ?? {})),
      });
    }
  }
}
