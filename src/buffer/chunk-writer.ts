import type { Positions } from '../storage/checkpoint.ts';
import type { Block } from './block.ts';
import { chunkId, encodeChunkFrame, type ChunkFrameMeta } from './chunk-format.ts';
import { storedChunk, type ChunkStore, type StoredChunk } from './chunk-store.ts';

const DISK_RETRY_MS = 1000;

export interface ChunkWriterHost {
  readonly store: ChunkStore;
  readonly maxChunkBytes: number;
  readonly content: Pick<ChunkFrameMeta, 'source' | 'encoding'>;
  beginChunk(): number;
  opened(chunk: StoredChunk): void;
  grew(chunk: StoredChunk, oldStoredBytes: number): void;
  sealed(chunk: StoredChunk): void;
  /** Positions that no record precedes and no open chunk can carry. */
  passed(positions: Positions): void;
  failed(error: unknown): void;
  /** Called after a sync has ended or a failure has been retried. */
  progressed(): void;
}

/**
 * Writes one source's blocks into its open chunk, and seals it.
 * A chunk is not begun until the one before it is durable, so after a power loss the surviving
 * frames of a source are always a prefix of what it wrote, and their last position can be trusted.
 */
export class ChunkWriter {
  private readonly host: ChunkWriterHost;
  private readonly unwritten: { blocks: readonly Block[]; positions: Positions }[] = [];
  private chunk: StoredChunk | undefined;
  /** What to do once everything is written. */
  private requested: 'sync' | 'seal' | undefined;
  /** The open chunk takes no more frames. */
  private closing = false;
  private busy = false;
  private stopped = false;
  /** Counts of the frames that were added, and of the first ones among them that are synced or sealed. */
  private added = 0;
  private completed = 0;
  private waiter: { frames: number; resolve: () => void } | undefined;
  private retryTimer: NodeJS.Timeout | undefined;

  constructor(host: ChunkWriterHost) {
    this.host = host;
  }

  /** While true, more blocks would only pile up in memory. */
  get stalled(): boolean {
    return this.unwritten.length > 0;
  }

  get idle(): boolean {
    return !this.chunk && !this.stalled;
  }

  /** The chunk that the next frame would join. */
  get openChunk(): StoredChunk | undefined {
    return this.closing ? undefined : this.chunk;
  }

  add(blocks: readonly Block[], positions: Positions): void {
    this.unwritten.push({ blocks, positions });
    this.added++;
    this.advance();
  }

  request(action: 'sync' | 'seal'): void {
    if (this.requested !== 'seal') this.requested = action;
    this.advance();
  }

  /** Resolves when the action has covered every frame added so far. One caller may wait at a time. */
  async complete(action: 'sync' | 'seal'): Promise<void> {
    if (this.idle || (action === 'sync' && this.completed === this.added)) return;
    await new Promise<void>((resolve) => {
      this.waiter = { frames: this.added, resolve };
      this.request(action);
    });
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.retryTimer);
  }

  private advance(): void {
    if (this.busy || this.stopped) return;
    try {
      while (this.unwritten[0] && !this.closing) {
        this.write(this.unwritten[0].blocks, this.unwritten[0].positions);
        this.unwritten.shift();
      }
    } catch (error) {
      // Sealing takes no space, and delivering what is sealed may free some.
      if (!this.chunk?.storedBytes) return this.retryLater(error);
      this.host.failed(error);
      this.closing = true;
    }
    const action = this.stalled ? undefined : this.requested;
    if (action) this.requested = undefined;
    if (!this.chunk) return this.completeUpTo(this.added);
    if (action === 'seal') this.closing = true;
    if (this.closing || action === 'sync') void this.syncOrSeal(this.chunk);
  }

  private write(blocks: readonly Block[], positions: Positions): void {
    const { host } = this;
    if (blocks.length === 0 && !this.chunk) return host.passed(positions);
    if (!this.chunk) {
      this.chunk = storedChunk({ id: chunkId(host.beginChunk()), records: 0, rawBytes: 0 }, host.store);
      host.opened(this.chunk);
    }
    const { chunk } = this;
    const frame = encodeChunkFrame(chunk.id, { ...host.content, positions }, blocks);
    host.store.append(chunk, frame);
    chunk.positions = { ...chunk.positions, ...positions };
    chunk.storedBytes += frame.length;
    for (const block of blocks) {
      chunk.records += block.records;
      chunk.rawBytes += block.rawBytes;
    }
    this.closing = chunk.storedBytes >= host.maxChunkBytes;
    host.grew(chunk, chunk.storedBytes - frame.length);
  }

  private async syncOrSeal(chunk: StoredChunk): Promise<void> {
    const sealing = this.closing;
    const writtenFrames = this.added - this.unwritten.length;
    this.busy = true;
    try {
      await (sealing ? this.host.store.seal(chunk) : this.host.store.sync(chunk));
    } catch (error) {
      this.closing = true;
      return this.retryLater(error);
    }
    if (this.stopped) return;
    this.busy = false;
    if (sealing) {
      this.chunk = undefined;
      this.closing = false;
      this.host.sealed(chunk);
    }
    if (sealing || this.host.store.durable) this.completeUpTo(writtenFrames);
    this.advance();
    this.host.progressed();
  }

  private completeUpTo(frames: number): void {
    this.completed = frames;
    if (!this.waiter || this.waiter.frames > frames) return;
    this.waiter.resolve();
    this.waiter = undefined;
  }

  private retryLater(error: unknown): void {
    if (this.stopped) return;
    this.busy = true;
    this.host.failed(error);
    this.retryTimer = setTimeout(() => {
      this.busy = false;
      this.advance();
      this.host.progressed();
    }, DISK_RETRY_MS);
  }
}
