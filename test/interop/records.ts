import { createLineGenerator } from '../support/workload.ts';

/** An event as both sides should see it. Its time is in nanoseconds since the epoch. */
export interface LogEvent {
  tag: string;
  time: bigint;
  record: Record<string, unknown>;
}

export const TAG = 'shop.orders';

const NANOSECONDS_PER_SECOND = 1_000_000_000n;
const FIRST_TIME = parseTime('2026-03-04T05:06:07.123456789Z');

export function splitTime(time: bigint) {
  return {
    seconds: Number(time / NANOSECONDS_PER_SECOND),
    nanoseconds: Number(time % NANOSECONDS_PER_SECOND),
  };
}

export function joinTime(seconds: number | string, fraction = '') {
  return BigInt(seconds) * NANOSECONDS_PER_SECOND + BigInt(fraction.padEnd(9, '0'));
}

export function parseTime(rfc3339: string) {
  const [, wholeSeconds, fraction] = /^(.{19})(?:\.(\d+))?Z$/.exec(rfc3339)!;
  return joinTime(Date.parse(`${wholeSeconds}Z`) / 1000, fraction);
}

export function formatTime(time: bigint) {
  const { seconds, nanoseconds } = splitTime(time);
  return `${new Date(seconds * 1000).toISOString().slice(0, 20)}${String(nanoseconds).padStart(9, '0')}Z`;
}

export function inWholeSeconds(events: LogEvent[]) {
  return events.map((event) => ({ ...event, time: joinTime(splitTime(event.time).seconds) }));
}

/** Chunks may overtake each other, so events are compared in the order of their times. */
export function byTime(events: LogEvent[]) {
  return events.toSorted((a, b) => Number(a.time - b.time));
}

/** Like JSON.parse, but a field's integer that a double may not hold becomes a bigint. */
export function parseExactJson(text: string): Record<string, unknown> {
  const marked = text.replace(/(?<!\\)":(-?\d{16,})(?=[,}])/g, '":{"bigint":"$1"}');
  return JSON.parse(marked, (_, value) => (value?.bigint === undefined ? value : BigInt(value.bigint)));
}

/** Lines with multi-byte characters and with everything that JSON escapes, about a second apart. */
export function sampleLines(count = 200, lengthBytes?: number) {
  const generators = (['ascii', 'unicode', 'escapes'] as const).map((alphabet) =>
    createLineGenerator({ seed: 1, style: 'text', alphabet, lengthBytes }),
  );
  return Array.from({ length: count }, (_, index) => ({
    time: FIRST_TIME + BigInt(index) * (NANOSECONDS_PER_SECOND + 1n),
    log: generators[index % generators.length]!(index),
  }));
}

/** Container lines, and structured records that have no `log`. */
export function sampleEvents(count?: number): LogEvent[] {
  return sampleLines(count).map(({ time, log }, index) => ({
    tag: TAG,
    time,
    record:
      index % 2 === 0
        ? { stream: 'stderr', log }
        : { message: log, order: { id: index, total: -12.5, paid: true, note: null, items: ['größe', 7] } },
  }));
}

export const WIDE_INTEGERS: LogEvent = {
  tag: TAG,
  time: parseTime('2026-03-04T05:06:07.999999999Z'),
  record: { odd: 2n ** 53n + 1n, unsigned: 2n ** 64n - 1n, signed: -(2n ** 63n) },
};
