import type { z } from 'zod';
import type { RecordBatch } from '../records/batch.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { Log } from '../telemetry/log.ts';
import type { OptionsOf } from './options.ts';

/** Where an input resumes. It is stored as JSON and must not change once it has been written. */
export interface Position {
  /** Grows with every write through a cursor, so that two positions can be ordered. */
  readonly progress: number;
}

/** One resumable sequence of records, such as a log file with its rotations. */
export interface Cursor<P extends Position = Position> {
  /**
   * The distinct positions that the outputs had reached, oldest first; `undefined` stands for an
   * output without one. Resume from the first and end a write at each later one: an output gets only
   * the batches past its own position, so it sees nothing twice.
   */
  readonly saved: readonly (P | undefined)[];
  /** Takes the records and the position that follows them. The batch may be reused afterwards. */
  write(batch: RecordBatch, position: P): void;
  /** Flushes, and erases the stored position once everything before it is safe. */
  forget(): void;
}

/** Names a delivery from another agent: its chunk, and how many of that chunk's records have come with it. */
export interface Receipt {
  readonly id: string;
  readonly records: number;
}

/** A container, a file or a tag: the unit of ordering, buffering, fairness and metrics. */
export interface Source {
  readonly identity: SourceIdentity;
  /** While true, stop reading. The input's `resume` is called when that may have changed. */
  readonly paused: boolean;
  /** Returns nothing when another input already holds this cursor. */
  openCursor<P extends Position>(key: string): Cursor<P> | undefined;
  /**
   * Takes records that cannot be read again, and resolves once they would survive a crash.
   * An output that already has the receipt does not get them twice. The batch may be reused at once.
   */
  receive(batch: RecordBatch, delivery: { receipt?: Receipt; senderWaits: boolean }): Promise<void>;
  /** Counts records that ship in an unusual form, or places where some may be missing. */
  countAnomaly(reason: string, count?: number): void;
  /** Counts bytes that will never be read. */
  countSkippedBytes(reason: string, bytes: number): void;
  /** Seals what has been written without waiting for the flush interval. */
  flush(): void;
  close(): void;
}

export interface InputContext {
  readonly log: Log;
  /** Ship what exists now, then finish. */
  readonly once: boolean;
  /** Directories that the agent itself writes to; reading them would make a loop. */
  readonly ownDirectories: readonly string[];
  openSource(identity: SourceIdentity): Source;
  /** Counts a failure that belongs to no source, such as a peer's malformed message. */
  countRejection(reason: string): void;
  /** The newest stored position of every cursor whose key starts with the prefix. */
  savedPositions<P extends Position>(keyPrefix: string): Map<string, P>;
  /** When this data directory first saw the key. */
  firstUseMs(key: string): Promise<number>;
}

export interface InputStatus {
  /** Bytes that exist but have not been read. */
  lagBytes: number;
  /** The part of the lag that lives only in deleted files that the input keeps open. */
  heldBytes: number;
  /** Things that could not be read, each with its cause. */
  problems: string[];
}

export interface Input {
  /** Resolves when the input has stopped or, with `once`, has read everything. */
  run(): Promise<void>;
  resume(): void;
  stop(): void;
  status(): InputStatus;
}

export interface InputPlugin<Shape extends z.ZodRawShape = z.ZodRawShape> {
  readonly type: string;
  readonly description: string;
  readonly options: Shape;
  /** What is wrong with options that are each valid alone, if anything. */
  conflict?(options: OptionsOf<Shape>): string | undefined;
  create(options: OptionsOf<Shape>, context: InputContext): Input | Promise<Input>;
}

export function defineInput<Shape extends z.ZodRawShape>(plugin: InputPlugin<Shape>): InputPlugin<Shape> {
  return plugin;
}
