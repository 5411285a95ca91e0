import type { z } from 'zod';
import type { Encoding } from '../records/encoder.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { Log } from '../telemetry/log.ts';
import type { OptionsOf } from './options.ts';

/** One source's records from one flush and, unless the output is ordered, one UTC hour. */
export interface Chunk {
  /** Unique among all agents, and the same on every retry and after a restart. */
  readonly id: string;
  readonly source: SourceIdentity;
  /** The name of the encoding that the records were buffered in, which may predate the configuration. */
  readonly encoding: string;
  /** 0 for an ordered output. */
  readonly hourStartMs: number;
  readonly records: number;
  /** A single gzip member. Its memory is reused once the write has settled or its signal has aborted. */
  readonly gzip: Buffer;
  /**
   * The same records as gzip members within the limits, cut between records and alike on every retry.
   * A record that is too large alone comes as a piece of its own, which exceeds them.
   */
  split(limits: PieceLimits): Piece[];
}

export interface PieceLimits {
  readonly gzipBytes?: number;
  readonly rawBytes?: number;
}

export interface Piece {
  /** It may share the chunk's memory. */
  readonly gzip: Buffer;
  readonly rawBytes: number;
  /** The index in the chunk. */
  readonly firstRecord: number;
  readonly records: number;
}

/** Records that a destination will never take, by their index in the chunk. It has all the others. */
export interface Refusal {
  readonly records: readonly number[];
  readonly reason: string;
}

/** The destination will never take this chunk, so it is set aside. Any other error is retried. */
export class RefusedError extends Error {}

/** The output can never take anything again, like a closed pipe. The run ends, and the chunk keeps waiting. */
export class OutputClosedError extends Error {}

/** A failure worth retrying, with what an operator can do about it. */
export class RetryableError extends Error {
  constructor(cause: string, remedy?: string) {
    super(remedy === undefined ? cause : `${cause}. ${remedy}`);
  }
}

export interface Output {
  readonly encoding: Encoding;
  /** Whether a source's chunks must arrive one at a time, oldest first. */
  readonly ordered: boolean;
  /** A local directory that the output writes to, which inputs then leave alone. */
  readonly directory?: string;
  /** Resolves only when the destination has the data, and gives up when the signal aborts. */
  write(chunk: Chunk, signal: AbortSignal): Promise<Refusal | void>;
  close(): void | Promise<void>;
}

export interface OutputContext {
  readonly log: Log;
}

export interface OutputPlugin<Shape extends z.ZodRawShape = z.ZodRawShape> {
  readonly type: string;
  readonly description: string;
  readonly options: Shape;
  /** Replaces the engine's defaults for these options. */
  readonly defaults?: { readonly flush_interval?: string; readonly max_in_flight?: number };
  /** Options for `--to`, or nothing when the target is not of this plugin's kind. */
  fromTarget?(target: string): Record<string, unknown> | undefined;
  /** What is wrong with options that are each valid alone, if anything. */
  conflict?(options: OptionsOf<Shape>): string | undefined;
  create(options: OptionsOf<Shape>, context: OutputContext): Output | Promise<Output>;
}

export function defineOutput<Shape extends z.ZodRawShape>(plugin: OutputPlugin<Shape>): OutputPlugin<Shape> {
  return plugin;
}
