import { dirname } from 'node:path';
import type { Encoding } from '../records/encoder.ts';
import { identityKey, type SourceIdentity } from '../records/identity.ts';
import type { Checkpoint, Positions } from '../storage/checkpoint.ts';
import type { Disk } from '../storage/disk.ts';
import type { Counters } from '../telemetry/counters.ts';
import type { Log } from '../telemetry/log.ts';
import type { BlockWorkspace } from './block-builder.ts';
import type { ChunkStore, StoredChunk } from './chunk-store.ts';
import { FileStore } from './file-store.ts';
import { Lane } from './lane.ts';
import { chunkDirectory } from './layout.ts';
import { MemoryStore } from './memory-store.ts';
import type { BufferOptions } from './options.ts';
import { adoptReplayedChunks, recoverChunks, type RecoveredChunk, type RecoveryParts } from './recovery.ts';
import { SetAside } from './set-aside.ts';

/** A source may hold this many times the free space: alone it gets 80%, and the largest stop first. */
const SHARE_OF_FREE_SPACE = 4;
/** Sources flush in this many groups, spread over the interval; a group shares its wake-up and syncs. */
const FLUSH_SLOTS = 10;
const UNKNOWN_SOURCE = '(unknown)';

export interface BufferSettings {
  readonly name: string;
  readonly encoding: Encoding;
  readonly byHour: boolean;
  readonly flushIntervalMs: number;
  readonly buffer: BufferOptions;
}

/** What all of a pipeline's buffers share. */
export interface BufferServices {
  readonly dataDirectory: string;
  readonly disk: Disk;
  readonly checkpoint: Checkpoint;
  readonly workspace: BlockWorkspace;
  readonly counters: Counters;
  readonly onDiskError: (error: unknown) => void;
}

export interface BufferEvents {
  chunkReady(lane: Lane): void;
  /** A lane may have stopped being paused, or become empty. */
  progressed(): void;
}

/** Everything that waits for one output, and the accounting of its size. */
export class OutputBuffer {
  readonly settings: BufferSettings;
  readonly services: BufferServices;
  readonly events: BufferEvents;
  readonly log: Log;
  readonly store: ChunkStore;
  readonly setAside: SetAside;
  readonly lanes = new Map<string, Lane>();
  bytes = 0;
  destinationDown = false;

  private readonly recovery: RecoveryParts;
  /** Differs between agents, so that a fleet started together does not flush together. */
  private nextFlushSlot = Math.random() * FLUSH_SLOTS;
  private bytesAwaitingRemoval = 0;

  constructor(settings: BufferSettings, services: BufferServices, log: Log, events: BufferEvents) {
    const { disk, dataDirectory, checkpoint, counters } = services;
    this.settings = settings;
    this.services = services;
    this.events = events;
    this.log = log;
    // Files are recovered even for a memory buffer, in case the type was changed while some waited.
    const files = new FileStore(disk, chunkDirectory(dataDirectory, 'waiting', settings.name));
    this.store = settings.buffer.type === 'memory' ? new MemoryStore() : files;
    const setAsideDirectory = chunkDirectory(dataDirectory, 'set-aside', settings.name);
    this.setAside = new SetAside(disk, setAsideDirectory, settings.buffer.maxBytes);
    this.recovery = {
      disk,
      checkpoint,
      store: files,
      setAside: this.setAside,
      onDiskError: services.onDiskError,
      onUnreadable: (summary, reason) => {
        counters.add('records_recovered', { output: settings.name }, summary.records);
        this.countDrop(UNKNOWN_SOURCE, 'damaged', summary, reason);
      },
      onDamagedTail: (source, id) => {
        counters.add('anomalies', { source: source.tag, reason: 'torn_chunk' });
        log.warn(`unsealed chunk ${id} of ${source.tag} is damaged; reading its records again`, 'torn');
      },
    };
  }

  async recover(): Promise<void> {
    const { disk, dataDirectory } = this.services;
    const { directory } = this.recovery.store;
    disk.makeDirectory(directory);
    // Made by the agent, so that it stays the agent's when an operator queues a replay as root.
    disk.makeDirectory(chunkDirectory(dataDirectory, 'replaying', this.settings.name));
    await Promise.all([disk.sync(dirname(directory)), disk.sync(dataDirectory)]);
    this.adopt(await recoverChunks(this.recovery));
    await this.adoptReplayed();
  }

  async adoptReplayed(): Promise<void> {
    const directory = chunkDirectory(this.services.dataDirectory, 'replaying', this.settings.name);
    this.adopt(await adoptReplayedChunks(this.recovery, directory));
  }

  laneFor(source: SourceIdentity): Lane {
    const key = identityKey(source);
    let lane = this.lanes.get(key);
    if (!lane) {
      const phaseMs = ((this.nextFlushSlot++ % FLUSH_SLOTS) / FLUSH_SLOTS) * this.settings.flushIntervalMs;
      this.lanes.set(key, (lane = new Lane(this, source, phaseMs)));
    }
    return lane;
  }

  isOverShare(lane: Lane): boolean {
    const { maxBytes, maxSourceBytes } = this.settings.buffer;
    return lane.bytes >= Math.min(maxSourceBytes, SHARE_OF_FREE_SPACE * (maxBytes - this.bytes));
  }

  setDestinationDown(down: boolean): void {
    this.destinationDown = down;
    if (!down) for (const lane of this.lanes.values()) lane.releaseHeldChunk();
  }

  commit(positions: Positions, sequence?: number): number {
    return this.services.checkpoint.commit(this.settings.name, positions, sequence);
  }

  /** Until the checkpoint holds a chunk's positions, the chunk is the only proof that its records were read. */
  removeOnceCheckpointed(chunk: StoredChunk, lane: Lane): void {
    if (!chunk.store.durable) return chunk.store.remove(chunk);
    const { checkpoint, onDiskError } = this.services;
    this.bytesAwaitingRemoval += chunk.storedBytes;
    lane.chunksAwaitingRemoval++;
    checkpoint.whenSaved(chunk.commitTicket, () => {
      this.bytesAwaitingRemoval -= chunk.storedBytes;
      lane.chunksAwaitingRemoval--;
      try {
        chunk.store.remove(chunk);
      } catch (error) {
        onDiskError(error);
      }
    });
    // A crash sends these again, and a receiver knows only a source's last few chunks.
    const many = lane.chunksAwaitingRemoval > 1;
    if (many || this.bytesAwaitingRemoval > this.settings.buffer.maxBytes / 16) void checkpoint.save();
  }

  countDrop(
    source: string,
    reason: string,
    lost: { records: number; rawBytes: number },
    detail?: string,
  ): void {
    if (lost.records === 0) return;
    const labels = { output: this.settings.name, source, reason };
    this.services.counters.add('records_dropped', labels, lost.records);
    this.services.counters.add('bytes_dropped', labels, lost.rawBytes);
    this.log.warn(
      detail === undefined
        ? `the buffer is full: dropped ${lost.records} records of ${source} (overflow: ${reason})`
        : `set aside ${lost.records} records of ${source} (${detail}); see "tailrace buffer ls"`,
      reason,
    );
  }

  laneProgressed(lane: Lane): void {
    if (lane.users === 0 && lane.empty) {
      const key = identityKey(lane.source);
      lane.stop();
      if (this.lanes.get(key) === lane) this.lanes.delete(key);
    }
    this.events.progressed();
  }

  private adopt(recovered: readonly RecoveredChunk[]): void {
    for (const { source, chunk } of recovered) {
      this.services.counters.add('records_recovered', { output: this.settings.name }, chunk.records);
      this.laneFor(source).adopt(chunk);
    }
  }
}
