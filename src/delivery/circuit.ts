import type { DeliveryOptions } from './options.ts';

const FAILURES_UNTIL_DOWN = 3;
const MAX_BACKOFF_AT_SHUTDOWN_MS = 1000;

/**
 * How hard a destination may be pushed. Concurrency starts at one, grows with each success and halves
 * with each failure, so neither a start nor a recovery hits it with a fleet's whole backlog at once.
 */
export class Circuit {
  successes = 0;
  /** When the failures since the last success began, on the monotonic clock. */
  failingSinceMs: number | undefined;
  /** No attempt starts before this. */
  probeAtMs = 0;
  concurrency = 1;

  private readonly options: DeliveryOptions;
  private failuresInARow = 0;
  private maxBackoffMs: number;

  constructor(options: DeliveryOptions) {
    this.options = options;
    this.maxBackoffMs = options.retry.max_backoff;
  }

  get down(): boolean {
    return this.failuresInARow >= FAILURES_UNTIL_DOWN;
  }

  /** Full jitter: anywhere from no wait up to a ceiling that doubles with each failure. */
  backoffMs(failures: number): number {
    return Math.random() * Math.min(this.maxBackoffMs, this.options.retry.min_backoff * 2 ** (failures - 1));
  }

  succeeded(): void {
    this.successes++;
    this.failuresInARow = 0;
    this.failingSinceMs = undefined;
    this.probeAtMs = 0;
    this.concurrency = Math.min(this.options.max_in_flight, this.concurrency + 1);
  }

  failed(wasProbe: boolean): void {
    // Attempts that were already under way say nothing new about an outage's length.
    if (this.down && !wasProbe) return;
    this.failuresInARow++;
    this.failingSinceMs ??= performance.now();
    this.concurrency = this.down ? 1 : Math.ceil(this.concurrency / 2);
    if (this.down) this.probeAtMs = performance.now() + this.backoffMs(this.failuresInARow);
  }

  hurry(): void {
    this.probeAtMs = 0;
    this.maxBackoffMs = Math.min(this.maxBackoffMs, MAX_BACKOFF_AT_SHUTDOWN_MS);
  }
}
