import { type Cursor, type Log, type Source } from 'tailrace/plugin';
import { compareNaturally } from './files/rotation-names.ts';
import type { Follower } from './follower.ts';
import type { TailPosition } from './position.ts';
import { problemOf, type Problem } from './problem.ts';

const RETRY_AFTER_MS = 2000;
/** A line that grows this much in one step is worth finishing before other sources begin theirs. */
const LONG_LINE_BYTES = 24 * 1024;

export interface TailedLog {
  readonly livePath: string;
  readonly follower: Follower;
  readonly cursor: Cursor<TailPosition>;
  problem?: Problem & { retryAtMs: number };
  /** With `once`: it has been read, and its files are closed. */
  done?: boolean;
}

/** The logs of one source: a container has one for each restart. A log that fails stops no other. */
export class TailedSource {
  readonly source: Source;
  /** Oldest restart first. */
  readonly logs: TailedLog[] = [];
  private readonly log: Log;
  private readonly once: boolean;

  constructor(source: Source, log: Log, once: boolean) {
    this.source = source;
    this.log = log;
    this.once = once;
  }

  /** When a file last changed, on the monotonic clock. */
  get changedAtMs(): number {
    let latestMs = 0;
    for (const { follower } of this.logs)
      latestMs = Math.max(latestMs, follower.chain.queue.at(-1)?.changedAtMs ?? 0);
    return latestMs;
  }

  get waiting(): boolean {
    return this.logs.some(isWaiting);
  }

  /** The logs that found no free descriptor. */
  get starved(): TailedLog[] {
    return this.logs.filter(({ problem }) => problem?.cause === 'EMFILE');
  }

  private get heldBytes(): number {
    return this.logs.reduce((sum, { follower }) => sum + follower.heldBytes, 0);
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

  /** One step, or enough to finish a long line: otherwise every source could hold one at the same time. */
  takeTurn(maxLineBytes: number): boolean {
    let worked = true;
    for (let steps = maxLineBytes / LONG_LINE_BYTES; steps > 0; steps--) {
      const before = this.heldBytes;
      worked = this.step();
      if (!worked || this.heldBytes < before + LONG_LINE_BYTES || this.source.paused) break;
    }
    for (const { follower } of this.logs) follower.compact();
    return worked;
  }

  /** For a single run, after a turn without work. Returns whether any log was closed. */
  closeFinished(): boolean {
    const finished = this.logs.filter((tailed) => !tailed.done && !tailed.problem && !isWaiting(tailed));
    for (const tailed of finished) {
      tailed.done = true;
      tailed.follower.chain.closeFiles();
    }
    return finished.length > 0;
  }

  retry(tailed: TailedLog): void {
    tailed.problem = undefined;
    this.attempt(tailed, pollLog);
  }

  report({ message, cause }: Problem): void {
    this.source.countAnomaly('unreadable');
    this.log.error(this.once ? message : `${message}; it will be tried again`, cause);
  }

  private attempt(tailed: TailedLog, work: (tailed: TailedLog) => boolean): boolean {
    if (tailed.done || tailed.problem?.retryAtMs) return false;
    try {
      return work(tailed);
    } catch (error) {
      const problem = problemOf(`cannot read ${tailed.livePath}`, error);
      // In a single run, descriptors come free as other logs finish.
      const passing = this.once && problem.cause === 'EMFILE';
      if (!passing && problem.message !== tailed.problem?.message) this.report(problem);
      tailed.problem = { ...problem, retryAtMs: performance.now() + RETRY_AFTER_MS };
      return false;
    }
  }
}

function isWaiting({ follower, problem, done }: TailedLog): boolean {
  return !problem && !done && (follower.waiting || follower.awaitingLineEnd);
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
