import { join } from 'node:path';
import type { Position } from '../api/input.ts';
import { errorCode } from '../errors.ts';
import type { Log } from '../telemetry/log.ts';
import { readWhole, writeWhole, type Disk } from './disk.ts';
import { encodeFrame, readFrames } from './frame.ts';
import { groupCommit } from './group-commit.ts';

/** Positions by cursor key. */
export type Positions = Record<string, Position>;

interface Stored {
  revision: number;
  nextSequence: number;
  uncommitted: number[];
  firstUseMs: Record<string, number>;
  /** Positions by cursor key, then by output. */
  cursors: Record<string, Record<string, Position>>;
}

const SLOTS = ['positions.a', 'positions.b'] as const;
const SEED = 'positions';
const PADDING_BYTES = 16 * 1024;
const SAVE_DELAY_MS = 1000;
/** A large checkpoint is saved less often, so that its cost does not grow with the number of sources. */
const SAVED_BYTES_PER_MS = 1000;

function later(a: Position, b: Position): Position {
  return a.progress >= b.progress ? a : b;
}

/**
 * The positions that every output has made safe, and which chunks those positions account for.
 *
 * Two files are overwritten in turn, in place and padded. A torn write thus leaves the other one
 * whole, and a full disk does not stop the checkpoint that would let delivered chunks be removed.
 */
export class Checkpoint {
  private readonly cursors = new Map<string, Record<string, Position>>();
  private readonly uncommitted = new Set<number>();
  private readonly slotBytes = [0, 0];
  private readonly saveGroup = groupCommit(() => this.write());
  private firstUses: Record<string, number> = {};
  private nextSequence = 0;
  private revision = 0;
  private changes = 0;
  /** Below every ticket at first, since even what was loaded is not known to be on disk. */
  private savedChanges = -1;
  /** The loaded file, which the last run may have left only in the page cache. */
  private unconfirmed: { path: string; bytes: Buffer } | undefined;
  private waiters: (() => void)[] = [];
  private timer: NodeJS.Timeout | undefined;
  private writable = false;

  private readonly disk: Disk;
  private readonly directory: string;
  private readonly onError: (error: unknown) => void;
  private readonly loaded: Pick<Stored, 'nextSequence' | 'uncommitted'>;

  constructor(disk: Disk, directory: string, log: Log, onError: (error: unknown) => void) {
    this.disk = disk;
    this.directory = directory;
    this.onError = onError;
    const stored = this.load(log);
    this.loaded = { nextSequence: stored?.nextSequence ?? 0, uncommitted: stored?.uncommitted ?? [] };
    if (!stored) return;
    this.revision = stored.revision;
    this.nextSequence = stored.nextSequence;
    this.firstUses = stored.firstUseMs;
    for (const [key, byOutput] of Object.entries(stored.cursors)) this.cursors.set(key, byOutput);
  }

  /**
   * Allows saving, once every output has recovered: an earlier save would claim to cover chunks
   * that nobody has looked at. Both files are made now, while there is space for them.
   */
  async open(): Promise<void> {
    this.writable = true;
    await this.save();
    if (!this.slotBytes.includes(0)) return;
    this.changed();
    await this.save();
  }

  /** Whether the positions loaded at start-up already include this chunk's. */
  covers(sequence: number): boolean {
    return sequence < this.loaded.nextSequence && !this.loaded.uncommitted.includes(sequence);
  }

  /** Numbers a new chunk. The numbers follow the clock where they can, so that ids sort by time. */
  beginChunk(): number {
    const sequence = Math.max(this.nextSequence, Date.now() * 1000);
    this.nextSequence = sequence + 1;
    this.uncommitted.add(sequence);
    return sequence;
  }

  /** Records that everything before these positions is safe for the output. Returns a ticket for `whenSaved`. */
  commit(output: string, positions: Positions, sequence?: number): number {
    for (const [key, position] of Object.entries(positions)) {
      this.cursors.set(key, { ...this.cursors.get(key), [output]: position });
    }
    if (sequence !== undefined) {
      this.uncommitted.delete(sequence);
      this.nextSequence = Math.max(this.nextSequence, sequence + 1);
    }
    return this.changed();
  }

  forget(key: string): void {
    if (this.cursors.delete(key)) this.changed();
  }

  newestPositions(keyPrefix: string): Map<string, Position> {
    const newest = new Map<string, Position>();
    for (const [key, byOutput] of this.cursors) {
      if (key.startsWith(keyPrefix)) newest.set(key, Object.values(byOutput).reduce(later));
    }
    return newest;
  }

  positionsByOutput(key: string): ReadonlyMap<string, Position> {
    return new Map(Object.entries(this.cursors.get(key) ?? {}));
  }

  async firstUseMs(key: string): Promise<number> {
    if (!Object.hasOwn(this.firstUses, key)) {
      this.firstUses[key] = Date.now();
      this.changed();
      await this.save();
    }
    return this.firstUses[key]!;
  }

  /** Calls back once the commit with this ticket is on disk, or cannot be for lack of space. */
  whenSaved(ticket: number, callback: () => void): void {
    if (ticket <= this.savedChanges) callback();
    else this.waiters.push(callback);
  }

  /** Saves without the usual delay. A failure is reported and retried, never thrown. */
  save(): Promise<void> {
    return this.saveGroup();
  }

  async close(): Promise<void> {
    await this.save();
    this.writable = false;
    clearTimeout(this.timer);
  }

  private changed(): number {
    this.saveLater();
    return ++this.changes;
  }

  private saveLater(): void {
    if (!this.writable) return;
    this.timer ??= setTimeout(
      () => {
        this.timer = undefined;
        void this.save();
      },
      Math.max(SAVE_DELAY_MS, this.slotBytes[0]! / SAVED_BYTES_PER_MS),
    );
  }

  private load(log: Log): Stored | undefined {
    const present = this.disk.list(this.directory);
    let newest: Stored | undefined;
    const damaged: string[] = [];
    SLOTS.forEach((name, slot) => {
      if (!present.includes(name)) return;
      const path = join(this.directory, name);
      const bytes = readWhole(this.disk, path);
      this.slotBytes[slot] = bytes.length;
      const stored = readFrames<Stored>(SEED, bytes)[0]?.meta;
      if (!stored) damaged.push(name);
      else if (stored.revision > (newest?.revision ?? -1)) {
        newest = stored;
        this.unconfirmed = { path, bytes };
      }
    });
    if (damaged.length > 0) {
      log.warn(
        `damaged checkpoint ${damaged.join(' and ')} in ${this.directory}; ` +
          `${newest ? 'using the other one' : 'reading files again'}, so some records may repeat`,
      );
    }
    return newest;
  }

  private async write(): Promise<void> {
    if (!this.writable) return;
    const { changes, waiters } = this;
    this.waiters = [];
    try {
      if (changes !== this.savedChanges) await this.writeSlot();
      this.savedChanges = changes;
    } catch (error) {
      this.onError(error);
      this.saveLater();
      // Without space, only removing delivered chunks can end the shortage. That risks repeats, not loss.
      if (errorCode(error) !== 'ENOSPC') {
        this.waiters.unshift(...waiters);
        return;
      }
    }
    for (const waiter of waiters) waiter();
    // Those who asked during the write may have been served by it.
    if (this.changes === this.savedChanges) for (const waiter of this.waiters.splice(0)) waiter();
  }

  private async writeSlot(): Promise<void> {
    // Otherwise the file about to be overwritten could be the only one on disk.
    if (this.unconfirmed) await writeWhole(this.disk, this.unconfirmed.path, this.unconfirmed.bytes);
    this.unconfirmed = undefined;
    const revision = this.revision + 1;
    const slot = revision % SLOTS.length;
    const path = join(this.directory, SLOTS[slot]!);
    const frame = encodeFrame(SEED, {
      revision,
      nextSequence: this.nextSequence,
      uncommitted: [...this.uncommitted],
      firstUseMs: this.firstUses,
      cursors: Object.fromEntries(this.cursors),
    } satisfies Stored);
    const oldBytes = this.slotBytes[slot]!;
    const paddedBytes = Math.ceil((frame.length * 1.5) / PADDING_BYTES) * PADDING_BYTES;
    const resize = frame.length > oldBytes || oldBytes > paddedBytes * 4;
    this.disk.write(path, resize ? Buffer.concat([frame], paddedBytes) : frame, 0);
    if (resize) this.disk.truncate(path, paddedBytes);
    await this.disk.sync(path);
    if (resize) {
      await this.disk.sync(this.directory);
      this.slotBytes[slot] = paddedBytes;
    }
    this.revision = revision;
  }
}
