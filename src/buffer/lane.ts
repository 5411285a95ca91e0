import type { RecordBatch } from '../records/batch.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { Positions } from '../storage/checkpoint.ts';
import { groupCommit } from '../storage/group-commit.ts';
import { BlockBuilder } from './block-builder.ts';
import type { Block } from './block.ts';
import { createdAtMs, sequenceOf } from './chunk-format.ts';
import { unsettled, type StoredChunk } from './chunk-store.ts';
import { ChunkWriter } from './chunk-writer.ts';
import type { OutputBuffer } from './output-buffer.ts';

/** A chunk stays open through an outage for up to this long, so that the backlog is few large objects. */
const MAX_HOLD_MS = 300_000;
/** Senders wait this long for company, so that they share a block and a sync. */
const SECURE_DELAY_MS = 10;
const FILESYSTEM_BLOCK_BYTES = 4096;

function footprintBytes(chunk: StoredChunk, storedBytes = chunk.storedBytes): number {
  if (!chunk.store.durable) return storedBytes;
  return Math.ceil(storedBytes / FILESYSTEM_BLOCK_BYTES) * FILESYSTEM_BLOCK_BYTES;
}

/** One source's way to one output: its staged records, its chunks and their positions, in order. */
export class Lane {
  readonly source: SourceIdentity;
  /** Sealed chunks that are not in flight, oldest first. */
  readonly waiting: StoredChunk[] = [];
  inFlight = 0;
  /** Whether the last chunk taken was a fresh one, ahead of its turn. */
  tookNewest = false;
  /** How many open sources write here. */
  users = 0;
  bytes = 0;
  chunksAwaitingRemoval = 0;

  private readonly buffer: OutputBuffer;
  private readonly builder: BlockBuilder;
  private readonly writer: ChunkWriter;
  private readonly flushPhaseMs: number;
  /** Chunks whose positions are not committed, oldest first. */
  private readonly uncommitted: StoredChunk[] = [];
  private stagedPositions: Positions | undefined;
  private flushTimer: NodeJS.Timeout | undefined;
  private heldOpen = false;
  private commitWaiters: (() => void)[] = [];
  private secureGroup: (() => Promise<void>) | undefined;
  private deliveryWaiter: { chunk: StoredChunk; resolve: () => void } | undefined;

  constructor(buffer: OutputBuffer, source: SourceIdentity, flushPhaseMs: number) {
    const { settings, services } = buffer;
    this.buffer = buffer;
    this.source = source;
    this.flushPhaseMs = flushPhaseMs;
    this.builder = new BlockBuilder(
      services.workspace,
      settings.encoding.encoderFor(source),
      settings.byHour,
      {
        evict: () => this.store(this.builder.drain()),
        invalidText: (records) =>
          services.counters.add('anomalies', { source: source.tag, reason: 'invalid_utf8' }, records),
      },
    );
    this.writer = new ChunkWriter({
      store: buffer.store,
      maxChunkBytes: settings.buffer.maxChunkBytes,
      content: { source, encoding: settings.encoding.name },
      beginChunk: () => services.checkpoint.beginChunk(),
      opened: (chunk) => this.uncommitted.push(chunk),
      grew: (chunk, oldBytes) => this.account(footprintBytes(chunk) - footprintBytes(chunk, oldBytes)),
      sealed: (chunk) => this.enqueue(chunk),
      passed: (positions) => this.pass(positions),
      failed: services.onDiskError,
      progressed: () => this.progressed(),
    });
  }

  get paused(): boolean {
    if (this.writer.stalled) return true;
    if (!this.buffer.isOverShare(this)) return false;
    const { overflow } = this.buffer.settings.buffer;
    if (overflow === 'drop_oldest') return this.waiting.length === 0 && !this.writer.openChunk;
    return overflow === 'block';
  }

  /** Everything that was written is in a sealed chunk. */
  get sealed(): boolean {
    return !this.stagedPositions && this.writer.idle;
  }

  get empty(): boolean {
    return this.sealed && this.waiting.length === 0 && this.inFlight === 0;
  }

  write(batch: RecordBatch, positions: Positions): void {
    const { overflow } = this.buffer.settings.buffer;
    if (overflow === 'drop_oldest') this.dropOldest();
    let blocks: Block[] = [];
    if (overflow === 'drop_newest' && this.buffer.isOverShare(this)) {
      const dropped = { records: batch.count, rawBytes: this.builder.encodedBytes(batch) };
      this.buffer.countDrop(this.source.tag, overflow, dropped);
    } else {
      blocks = this.builder.add(batch);
    }
    // Only now: an eviction during `add` stores the earlier records, and must store the earlier position.
    Object.assign((this.stagedPositions ??= {}), positions);
    if (blocks.length > 0) this.store(blocks);
    // A source that is over its share can make room only through sealed chunks.
    if (this.waiting.length === 0 && this.buffer.isOverShare(this)) this.writer.request('seal');
    this.scheduleFlush();
  }

  flush(action: 'sync' | 'seal' = 'seal'): void {
    clearTimeout(this.flushTimer);
    this.flushTimer = undefined;
    this.heldOpen = action === 'sync';
    this.store(this.builder.drain());
    this.writer.request(action);
    if (this.heldOpen) this.scheduleFlush();
    this.progressed();
  }

  /** Seals a chunk that was kept open only because of an outage. */
  releaseHeldChunk(): void {
    if (this.heldOpen) this.flush();
  }

  /** Calls back once every position written so far is committed. */
  whenCommitted(callback: () => void): void {
    this.commitWaiters.push(callback);
    this.flush();
  }

  /** Resolves once all that was written would survive a crash: synced or, without a disk, delivered. */
  async secure(awaited: boolean): Promise<void> {
    // Delivering ahead of the flush makes small objects, which only a waiting sender is worth.
    if (!awaited && !this.buffer.store.durable) return;
    this.secureGroup ??= groupCommit(() => this.secureNow(), SECURE_DELAY_MS);
    return this.secureGroup();
  }

  /** Takes a chunk from an earlier run. */
  adopt(chunk: StoredChunk): void {
    if (chunk.positions) this.uncommitted.push(chunk);
    this.account(footprintBytes(chunk));
    this.enqueue(chunk);
  }

  take(index: number): StoredChunk {
    this.inFlight++;
    return this.waiting.splice(index, 1)[0]!;
  }

  /** Returns a chunk whose delivery failed to its place. */
  putBack(chunk: StoredChunk): void {
    this.inFlight--;
    const index = this.waiting.findIndex((other) => other.id > chunk.id);
    this.waiting.splice(index < 0 ? this.waiting.length : index, 0, chunk);
  }

  /** Ends a chunk that was delivered or set aside. */
  finish(chunk: StoredChunk): void {
    this.inFlight--;
    this.discard(chunk);
    this.progressed();
  }

  stop(): void {
    clearTimeout(this.flushTimer);
    this.writer.stop();
  }

  private async secureNow(): Promise<void> {
    this.store(this.builder.drain());
    await this.writer.complete(this.buffer.store.durable ? 'sync' : 'seal');
    const chunk = this.uncommitted.findLast((other) => other !== this.writer.openChunk);
    if (chunk && !chunk.store.durable)
      await new Promise<void>((resolve) => (this.deliveryWaiter = { chunk, resolve }));
  }

  private store(blocks: readonly Block[]): void {
    const positions = this.stagedPositions;
    this.stagedPositions = undefined;
    if (positions) this.writer.add(blocks, positions);
  }

  private scheduleFlush(): void {
    if (this.flushTimer) return;
    const intervalMs = this.buffer.settings.flushIntervalMs;
    // Timers can fire a little early; the margin keeps that from causing a second flush at once.
    const marginMs = intervalMs / 100;
    const delayMs = intervalMs + marginMs - ((performance.now() + marginMs + this.flushPhaseMs) % intervalMs);
    this.flushTimer = setTimeout(() => this.flush(this.shouldHoldOpen() ? 'sync' : 'seal'), delayMs);
  }

  private shouldHoldOpen(): boolean {
    // A lone chunk that fails may itself be the trouble, and only a second one can show that.
    if (!this.buffer.destinationDown || this.waiting.length + this.inFlight < 2) return false;
    const chunk = this.writer.openChunk;
    return chunk ? Date.now() - createdAtMs(chunk.id) < MAX_HOLD_MS : !!this.stagedPositions;
  }

  private dropOldest(): void {
    while (this.waiting[0] && this.buffer.isOverShare(this)) {
      const chunk = this.waiting.shift()!;
      this.buffer.countDrop(this.source.tag, 'drop_oldest', unsettled(chunk));
      this.discard(chunk);
    }
  }

  private enqueue(chunk: StoredChunk): void {
    chunk.safe = chunk.store.durable;
    this.waiting.push(chunk);
    this.commitSafeChunks();
    this.buffer.events.chunkReady(this);
  }

  private discard(chunk: StoredChunk): void {
    chunk.safe = true;
    this.commitSafeChunks();
    this.account(-footprintBytes(chunk));
    this.buffer.removeOnceCheckpointed(chunk, this);
  }

  private pass(positions: Positions): void {
    const last = this.uncommitted.at(-1);
    if (last) last.positions = { ...last.positions, ...positions };
    else this.buffer.commit(positions);
  }

  private commitSafeChunks(): void {
    while (this.uncommitted[0]?.safe) {
      const chunk = this.uncommitted.shift()!;
      chunk.commitTicket = this.buffer.commit(chunk.positions ?? {}, sequenceOf(chunk.id));
      chunk.positions = undefined;
      if (this.deliveryWaiter?.chunk === chunk) this.deliveryWaiter.resolve();
    }
  }

  private account(bytes: number): void {
    this.bytes += bytes;
    this.buffer.bytes += bytes;
  }

  private progressed(): void {
    if (this.sealed && this.uncommitted.length === 0) {
      for (const waiter of this.commitWaiters.splice(0)) waiter();
    }
    this.buffer.laneProgressed(this);
  }
}
