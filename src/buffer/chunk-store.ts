import type { Positions } from '../storage/checkpoint.ts';
import { sumOf } from './block.ts';
import type { ChunkSummary } from './chunk-format.ts';

/** A chunk is open, then sealed and waiting, then in flight, and ends delivered, set aside or dropped. */
export interface StoredChunk extends ChunkSummary {
  readonly store: ChunkStore;
  storedBytes: number;
  /** Whether its records would survive a crash, or no longer need to. */
  safe: boolean;
  /** Positions that it reaches and that are not committed yet. */
  positions: Positions | undefined;
  /** The checkpoint that must be on disk before the chunk may be removed. */
  commitTicket: number;
  failedAttempts: number;
  /** On the monotonic clock. */
  retryAtMs: number;
  /** The output's count of successes when this chunk last failed. */
  successesAtFailure: number;
  /** Those of its parts that are already delivered or set aside. */
  settled: { hour: number; records: number; rawBytes: number }[] | undefined;
}

export function storedChunk(summary: ChunkSummary, store: ChunkStore, storedBytes = 0): StoredChunk {
  return {
    id: summary.id,
    records: summary.records,
    rawBytes: summary.rawBytes,
    store,
    storedBytes,
    safe: false,
    positions: undefined,
    commitTicket: 0,
    failedAttempts: 0,
    retryAtMs: 0,
    successesAtFailure: 0,
    settled: undefined,
  };
}

/** The part of a chunk that has not been counted as delivered or dropped. */
export function unsettled({ records, rawBytes, settled = [] }: StoredChunk): Omit<ChunkSummary, 'id'> {
  return {
    records: records - sumOf(settled, (part) => part.records),
    rawBytes: rawBytes - sumOf(settled, (part) => part.rawBytes),
  };
}

/** Written data has vanished. Only a restart, which reads the log files again, can bring it back. */
export class LostWriteError extends Error {}

export interface ChunkStore {
  /** Whether synced data survives a crash, so that positions may be committed before delivery. */
  readonly durable: boolean;
  /** Adds a frame after the chunk's `storedBytes`. After a failure the chunk is as it was. */
  append(chunk: StoredChunk, frame: Buffer): void;
  /** Makes an open chunk's frames durable. It may be called again after a failure, as may `seal`. */
  sync(chunk: StoredChunk): Promise<void>;
  seal(chunk: StoredChunk): Promise<void>;
  /** Copies a sealed chunk into the target and returns the part that was filled. */
  read(chunk: StoredChunk, target: Buffer): Buffer;
  remove(chunk: StoredChunk): void;
}
