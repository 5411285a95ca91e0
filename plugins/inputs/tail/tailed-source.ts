import { errorMessage, type Cursor, type Log, type Source } from 'tailrace/plugin';
import { compareNaturally } from './files/rotation-names.ts';
import type { Follower } from './follower.ts';
import type { TailPosition } from './position.ts';

const RETRY_AFTER_MS = 2000;

export interface TailedLog {
  readonly livePath: string;
  readonly follower: Follower;
  readonly cursor: Cursor<TailPosition>;
  problem?: { message: string; retryAtMs: number };
}

/** The logs of one source: a container has one for each restart. A log that fails stops no other. */
export class TailedSource {
  readonly source: Source;
  /** Oldest restart first. */
  readonly logs: TailedLog[] = [];
  private readonly log: Log;

  constructor(source: Source, log: Log) {
    this.source = source;
    this.log = log;
  }

  /** When a file last changed, on the monotonic clock. */
  get changedAtMs(): number {
    return Math.max(...this.logs.map(({ follower }) => follower.chain.queue.at(-1)?.changedAtMs ?? 0));
  }

  get waiting(): boolean {
    return this.logs.some(({ follower, problem }) => !problem && follower.waiting);
  }

  add(tailed: TailedLog): void {
    this.logs.push(tailed);
    this.logs.sort((a, b) => compareNaturally(a.livePath, b.livePath));
    this.attempt(tailed, pollLog);
  }

  poll(): void {
    for (const tailed of this.logs) {
      if (tailed.problem && tailed.problem.retryAtMs <= performance.now()) tailed.problem.retryAtMs = 0;
      this.attempt(tailed, pollLog);
    }
  }

  /** Does one piece of work for the oldest log that has any. Returns false if none has. */
  step(): boolean {
    return this.logs.some((tailed) => this.attempt(tailed, stepLog));
  }

  private attempt(tailed: TailedLog, work: (tailed: TailedLog) => boolean): boolean {
    if (tailed.problem?.retryAtMs) return false;
    try {
      return work(tailed);
    } catch (error) {
      const message = `cannot read ${tailed.livePath}: ${errorMessage(error)}`;
      if (message !== tailed.problem?.message) {
        this.source.countAnomaly('unreadable');
        this.log.error(`${message}; it will be tried again`, message);
      }
      tailed.problem = { message, retryAtMs: performance.now() + RETRY_AFTER_MS };
      return false;
    }
  }
}

function pollLog({ follower }: TailedLog): boolean {
  follower.chain.poll();
  return true;
}

function stepLog(tailed: TailedLog): boolean {
  const worked = tailed.follower.step();
  tailed.problem = undefined;
  return worked;
}
