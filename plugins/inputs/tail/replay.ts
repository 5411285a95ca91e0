import type { Generation } from './files/generation.ts';
import type { LogFile } from './files/log-file.ts';
import type { TailPosition } from './position.ts';

interface Limit {
  readonly offset: number;
  /** False for the end of the generation before the target's, and where there is no limit. */
  readonly isTarget: boolean;
}

const UNLIMITED: Limit = { offset: Infinity, isTarget: false };

/** Reading up to a position that an earlier run reached. Tells where that lies in the files as they are now. */
export class Replay {
  readonly target: TailPosition;
  /** Every output has the records up to the target: only its unfinished lines are wanted, and nothing ships. */
  readonly rebuilding: boolean;
  private readonly limits = new WeakMap<LogFile, Limit>();

  constructor(target: TailPosition, rebuilding: boolean) {
    this.target = target;
    this.rebuilding = rebuilding;
  }

  /** The length of the longest line that was unfinished at the target. */
  get unfinishedBytes(): number {
    return Math.max(0, ...(this.target.unfinished?.lines.map(({ bytes }) => bytes) ?? []));
  }

  /** May find that the generation has lost its file. */
  limitIn(generation: Generation): Limit {
    const { file, rotated } = generation;
    if (!file || generation.empty) return UNLIMITED;
    let limit = this.limits.get(file);
    if (!limit) {
      const { at, previous } = this.target;
      const mark = [at, previous].find((other) => {
        const likeness = other && other.offset >= generation.mark.offset && file.compare(other);
        return likeness === 'same' || (likeness === 'shorter' && rotated);
      });
      limit = mark ? { offset: mark.offset, isTarget: mark === at } : UNLIMITED;
      this.limits.set(file, limit);
      // A file that was truncated since the last poll says nothing about where the target is.
      if (!mark) generation.observe(file.currentStatus());
    }
    return limit;
  }

  isReachedIn(current: Generation): boolean {
    const { offset, isTarget } = this.limitIn(current);
    const exhausted = !current.unread && !current.unfinishedArchive && current.rotated;
    return isTarget && (current.mark.offset >= offset || exhausted);
  }

  /** Whether the target's generation has vanished, and what is left to read came after it. */
  isMissedIn(queue: readonly Generation[]): boolean {
    const [current] = queue;
    if (!current?.file || current.empty) return false;
    const mayHoldTarget = (generation: Generation): boolean =>
      this.limitIn(generation) !== UNLIMITED || !!generation.missingSince;
    if (queue.some(mayHoldTarget)) return false;
    return !current.rotated || current.file.status.mtimeMs >= this.target.at.mtimeMs;
  }
}
