// The one entry point through which plugins reach the engine.
export { defineFilter } from './api/filter.ts';
export type { Filter, FilterPlugin } from './api/filter.ts';
export { defineInput } from './api/input.ts';
export type { Cursor, Input, InputContext, InputPlugin, InputStatus, Position, Source } from './api/input.ts';
export {
  choice,
  duration,
  flag,
  httpUrl,
  integer,
  list,
  localPath,
  section,
  size,
  text,
} from './api/options.ts';
export type { OptionsOf } from './api/options.ts';
export { defineOutput, OutputClosedError, RefusedError, RetryableError } from './api/output.ts';
export type { Chunk, Output, OutputContext, OutputPlugin, Refusal } from './api/output.ts';
export { errorCode, errorMessage } from './errors.ts';
export { HOUR_MS, RecordBatch, RecordFlag, Stream } from './records/batch.ts';
export { ByteArena } from './records/byte-arena.ts';
export type { Encoder, Encoding } from './records/encoder.ts';
export type { SourceIdentity } from './records/identity.ts';
export { jsonEncoding, jsonWithIdentityEncoding } from './records/json-encoder.ts';
export { rawEncoding } from './records/raw-encoder.ts';
export type { Log } from './telemetry/log.ts';
export { printableLines } from './terminal.ts';
export { z } from 'zod';
