import { RecordBatch, RecordFlag, type Cursor, type Log, type Source } from 'tailrace/plugin';
import { Joiner } from './decode/joiner.ts';
import { GenerationChain, type ChainHost } from './files/generation-chain.ts';
import type { Generation, Mark } from './files/generation.ts';
import type { TailOptions } from './options.ts';
import type { Origin, TailPosition } from './position.ts';
import { Replay } from './replay.ts';
import { WindowReader } from './window-reader.ts';

/** A writer may still have a deleted file open. */
const DELETED_QUIET_MS = 5000;
/** And one that was moved away from its log's names. */
const MOVED_QUIET_MS = 60_000;

// Reading is synchronous and the engine copies what it keeps, so all followers can share one batch.
const batch = new RecordBatch(1024 * 1024);

export interface FollowerHost extends Omit<ChainHost, 'gap'> {
  readonly options: TailOptions;
  readonly once: boolean;
  readonly log: Log;
  readonly source: Source;
  readonly cursor: Cursor<TailPosition>;
  readonly matchedPath: string;
  readonly livePath: string;
}

/** Reads one log, generation after generation, and writes its records with the positions that follow them. */
export class Follower {
  chain!: GenerationChain;
  /** With `once`: the last line has not ended, and its writer may be about to end it. */
  awaitingLineEnd = false;

  private readonly host: FollowerHost;
  private readonly reader: WindowReader;
  private joiner!: Joiner<Origin>;
  private progress = 0;
  private writtenMark: Mark | undefined;
  /** Stored positions that lie ahead, nearest first: other outputs have reached them, so a write must end at each. */
  private readonly replays: Replay[];
  private flushedAtMark: Mark | undefined;
  private lineWaitStartMs: number | undefined;

  constructor(host: FollowerHost, saved: readonly (TailPosition | undefined)[]) {
    this.host = host;
    this.reader = new WindowReader(host.options, host.source);
    this.replays = saved.slice(1).map((position) => new Replay(position!, false));
    this.resume(saved[0]);
  }

  /** Nothing is open, and nothing is left that could be read again. */
  get gone(): boolean {
    return this.chain.queue.length === 0 && !this.chain.anythingOnDisk && !this.waiting;
  }

  /** More may become readable without any new write. */
  get waiting(): boolean {
    const { unsettled, queue } = this.chain;
    return unsettled || queue.some((generation) => generation.missingSince || generation.unfinishedArchive);
  }

  /** The size of the unfinished lines in memory. */
  get heldBytes(): number {
    return this.joiner.heldBytes;
  }

  /** Gives back spare memory while other sources have their turns. */
  compact(): void {
    this.joiner.compact();
  }

  /** Does one bounded piece of work. Returns false if there was none. */
  step(): boolean {
    const { current, previous } = this.chain;
    if (previous?.file && this.stepLateLines(previous)) return true;
    const [replay] = this.replays;
    if (current?.missingSince || (replay && this.chain.unsettled)) return false;
    if (current && replay?.isReachedIn(current)) return this.arriveIn(current);
    if (replay?.isMissedIn(this.chain.queue)) return this.passVanishedTarget();
    if (current?.unread) return this.read(current, false);
    if (current?.unfinishedArchive) return this.giveUpOnArchive(current);
    if (current && (this.chain.hasSuccessor || !current.file)) return this.finish(current);
    if (this.waiting) return false;
    if (replay) {
      // Everything has been read and the target was not met on the way, so it has to be looked for afresh.
      this.resume(this.endReplay(), false);
      return true;
    }
    return this.stepWhenCaughtUp(current);
  }

  /** Stores the present position although nothing was read. */
  remember(position: TailPosition): void {
    batch.clear();
    this.host.cursor.write(batch, position);
    this.host.source.flush();
  }

  private resume(position: TailPosition | undefined, rebuild = true): void {
    const { host } = this;
    const unfinished = position?.unfinished;
    const from = rebuild ? unfinished?.from : undefined;
    this.chain?.close();
    this.chain = new GenerationChain(
      host.livePath,
      { ...host, gap: (cause, lost) => this.gap(cause, lost) },
      from ?? position,
    );
    this.joiner = new Joiner(host.options.max_line_size);
    this.progress = position?.progress ?? 0;
    this.writtenMark = position?.at;
    if (from) this.replays.unshift(new Replay(position!, true));
    else this.joiner.alignTo(batch, unfinished);
    this.prepareJoiner();
  }

  private get rebuilding(): boolean {
    return this.replays[0]?.rebuilding ?? false;
  }

  private prepareJoiner(): void {
    this.joiner.keepBytes = this.replays[0]?.unfinishedBytes ?? 0;
    this.joiner.rebuilding = this.rebuilding;
  }

  private gap(cause: string, lost?: { reason: string; bytes: number }): void {
    // While rebuilding, what matters is whether the position itself can be reached; that is reported later.
    if (this.rebuilding) return;
    const { source, log, livePath } = this.host;
    source.countAnomaly('gap');
    if (lost) source.countSkippedBytes(lost.reason, lost.bytes);
    const size = lost?.bytes ? `${lost.bytes} unread bytes are lost` : 'anything written to it since is lost';
    log.warn(`gap in ${livePath}: ${cause}; ${size}`, `gap ${lost?.reason}`);
  }

  /** Takes on the state that the nearest stored position describes, and returns that position. */
  private endReplay(): TailPosition {
    const { target, rebuilding } = this.replays.shift()!;
    batch.clear();
    const missingBytes = this.joiner.alignTo(batch, target.unfinished);
    if (!rebuilding) this.ship(target);
    this.progress = target.progress;
    this.prepareJoiner();
    // The target's limit may have hidden lines that were added late.
    const { previous } = this.chain;
    if (previous?.file) previous.unread = true;
    if (missingBytes > 0)
      this.gap('the start of an unfinished line has vanished', { reason: 'restart', bytes: missingBytes });
    return target;
  }

  private arriveIn(current: Generation): true {
    const { at } = this.endReplay();
    current.mark = { ...at, inode: current.mark.inode, birthtimeMs: current.mark.birthtimeMs };
    current.unread = true;
    return true;
  }

  private passVanishedTarget(): true {
    const { at } = this.endReplay();
    this.gap(`the file that was being read has vanished or been replaced after byte ${at.offset}`);
    this.abandonLines();
    return true;
  }

  /** After a gap, the pieces that come next may belong to other lines than the ones that are held. */
  private abandonLines(): void {
    batch.clear();
    this.joiner.abandonAll(batch);
    if (batch.count > 0) this.write(0);
  }

  private read(generation: Generation, takeUnterminated: boolean, joiner = this.joiner): true {
    joiner.origin = { progress: this.progress, ...this.chain.place! };
    const limit = this.replays[0]?.limitIn(generation).offset ?? Infinity;
    if (!generation.file) return true;
    const request = { limit, takeUnterminated, heldBytes: joiner.heldBytes };
    const consumedBytes = this.reader.read(generation, batch, joiner, request);
    if (joiner !== this.joiner) joiner.abandonAll(batch);
    // A mark that came from another follower, or moved to another file, must be stored too.
    const { mark } = generation;
    const moved = !generation.finished && mark.offset > 0 && mark.inode !== this.writtenMark?.inode;
    if (consumedBytes > 0 || moved) this.write(consumedBytes);
    return true;
  }

  /** Lines that a writer added to the previous generation after reading had moved on. */
  private stepLateLines(previous: Generation): boolean {
    if (previous.unread) return this.readLateLines(previous, false);
    // Until the stored positions are reached, part of the file is out of bounds.
    if (this.replays.length > 0) return false;
    const { once, options } = this.host;
    const quietMs = performance.now() - previous.changedAtMs;
    const over = once && (previous.lagBytes === 0 || this.isSilent(previous));
    if (over || (previous.file!.status.deleted && quietMs > DELETED_QUIET_MS))
      return this.closePrevious(previous);
    return (
      previous.lagBytes > 0 && quietMs > options.unfinished_timeout && this.readLateLines(previous, true)
    );
  }

  private readLateLines(previous: Generation, takeUnterminated: boolean): true {
    return this.read(previous, takeUnterminated, new Joiner(this.host.options.max_line_size));
  }

  private closePrevious(previous: Generation): true {
    this.readLateLines(previous, true);
    if (!previous.unread) previous.detach();
    return true;
  }

  private giveUpOnArchive(current: Generation): boolean {
    const { beingCompressed, path } = current.file!;
    if (beingCompressed) return false;
    this.gap(`${path} is damaged or cut short after byte ${current.seenBytes}`);
    this.read(current, true);
    current.detach();
    return true;
  }

  private finish(current: Generation): true {
    const { previous } = this.chain;
    if (previous?.file && !current.empty) return this.closePrevious(previous);
    // The writer may have added to this file between the last read and its switch to the next.
    if (current.file && !current.file.archive && !current.empty) this.read(current, true);
    if (current.unread || current.missingSince) return true;
    if (!current.file) this.abandonLines();
    batch.clear();
    const { openLine } = current.mark;
    if (openLine) {
      this.joiner.abandon(batch, openLine.flags & RecordFlag.StreamMask);
      current.mark = { ...current.mark, openLine: undefined };
      this.write(0);
    }
    this.chain.advance();
    return true;
  }

  private stepWhenCaughtUp(current: Generation | undefined): boolean {
    const { once, options, source } = this.host;
    const nowMs = performance.now();
    this.awaitingLineEnd = false;
    if (once && current && (current.lagBytes > 0 || this.heldBytes > 0) && !this.isSilent(current)) {
      this.lineWaitStartMs ??= nowMs;
      // A file that stays busy keeps its unfinished line for the next run.
      this.awaitingLineEnd = nowMs - this.lineWaitStartMs < options.unfinished_timeout;
      return false;
    }
    const silentSinceMs = once ? Infinity : nowMs - options.unfinished_timeout;
    if (current && current.lagBytes > 0 && current.changedAtMs <= silentSinceMs) {
      // The line without a newline has been silent for as long as the file has.
      this.read(current, true);
      this.shipIdleLines(Infinity);
      return true;
    }
    if (this.shipIdleLines(this.gone ? Infinity : silentSinceMs)) return true;
    if (!current) return false;
    const { deleted } = current.file!.status;
    if (deleted && this.flushedAtMark !== current.mark) {
      // These records now exist nowhere else.
      this.flushedAtMark = current.mark;
      source.flush();
    }
    const quiet = nowMs - current.changedAtMs > (deleted ? DELETED_QUIET_MS : MOVED_QUIET_MS);
    return quiet && (deleted || !this.chain.anythingOnDisk) && this.finish(current);
  }

  /** A single run has not watched the file for long, so the file's own time counts too. */
  private isSilent({ file, changedAtMs }: Generation): boolean {
    const { archive, status } = file!;
    const silentMs = Math.max(Date.now() - status.mtimeMs, performance.now() - changedAtMs);
    return !!archive || status.deleted || silentMs >= this.host.options.unfinished_timeout;
  }

  private shipIdleLines(silentSinceMs: number): boolean {
    if (!this.joiner.hasIdleSince(silentSinceMs)) return false;
    batch.clear();
    this.joiner.shipIdleSince(batch, silentSinceMs);
    this.write(0);
    return true;
  }

  private write(consumedBytes: number): void {
    if (this.rebuilding) return;
    const stop = this.replays[0]?.target.progress ?? Infinity;
    const progress = this.progress + Math.max(1, consumedBytes);
    // Until a stop is reached, the outputs that are already there must not take anything as new.
    this.progress = progress < stop ? progress : (this.progress + stop) / 2;
    const { matchedPath: path } = this.host;
    this.ship({ progress: this.progress, path, ...this.chain.place!, unfinished: this.joiner.snapshot() });
  }

  private ship(position: TailPosition): void {
    countMarkedRecords(this.host.source);
    this.writtenMark = position.at;
    this.host.cursor.write(batch, position);
  }
}

function countMarkedRecords(source: Source): void {
  const { flags, count } = batch;
  for (let index = 0; index < count; index++) {
    if ((flags[index]! & (RecordFlag.Partial | RecordFlag.Malformed)) === 0) continue;
    source.countAnomaly(flags[index]! & RecordFlag.Malformed ? 'malformed' : 'partial');
  }
}
