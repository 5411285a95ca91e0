import { constants } from 'node:os';
import { InvalidArgumentError } from 'commander';

const SECONDS_PER_UNIT: Record<string, number> = { s: 1, m: 60, h: 3600 };

export function parsePositiveNumber(text: string): number {
  const value = Number(text);
  if (!Number.isFinite(value) || value <= 0) throw new InvalidArgumentError('Expected a positive number.');
  return value;
}

export function parsePositiveInteger(text: string): number {
  const value = parsePositiveNumber(text);
  if (!Number.isInteger(value)) throw new InvalidArgumentError('Expected a whole number.');
  return value;
}

export function parseSeconds(text: string): number {
  const secondsPerUnit = SECONDS_PER_UNIT[text.slice(-1)];
  if (secondsPerUnit === undefined)
    throw new InvalidArgumentError('Expected a duration such as 45s, 10m or 1h.');
  return parsePositiveNumber(text.slice(0, -1)) * secondsPerUnit;
}

/** Turns signals into an ordinary exit, whose handlers stop the child processes and delete their files. */
export function exitOnSignals(): void {
  for (const signal of ['SIGINT', 'SIGTERM'] as const) {
    process.once(signal, () => process.exit(128 + constants.signals[signal]));
  }
}
