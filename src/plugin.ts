// The one entry point through which plugins reach the engine.
export { defineFilter } from './api/filter.ts';
export type { Filter, FilterPlugin } from './api/filter.ts';
export { defineInput } from './api/input.ts';
export type {
  Cursor,
  Input,
  InputContext,
  InputPlugin,
  InputStatus,
  Position,
  Receipt,
  Source,
} from './api/input.ts';
export {
  address,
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
export type { Address, OptionsOf } from './api/options.ts';
export { defineOutput, OutputClosedError, RefusedError, RetryableError } from './api/output.ts';
export type {
  Chunk,
  Output,
  OutputContext,
  OutputPlugin,
  Piece,
  PieceLimits,
  Refusal,
} from './api/output.ts';
export { RequestPacker } from './delivery/request-packer.ts';
export type { EntryFailure, PackedEntry, PackerLimits, SendRequest } from './delivery/request-packer.ts';
export { errorCode, errorMessage, UserError } from './errors.ts';
export { expectManyObjects, noteDiscarded } from './garbage.ts';
export { HOUR_MS, RecordBatch, RecordFlag, Stream } from './records/batch.ts';
export { ByteArena, copyBytes } from './records/byte-arena.ts';
export { splitRecords } from './records/encoder.ts';
export type { Encoder, Encoding } from './records/encoder.ts';
export { forwardEncoding } from './records/forward-encoder.ts';
export { identityFields, identityKey } from './records/identity.ts';
export type { SourceIdentity } from './records/identity.ts';
export { jsonEncoding, jsonWithIdentityEncoding } from './records/json-encoder.ts';
export { appendTime, isEventTime } from './records/msgpack/event-time.ts';
export { Kind, MsgpackError, MsgpackReader } from './records/msgpack/reader.ts';
export { rawEncoding } from './records/raw-encoder.ts';
export { TimestampReader } from './records/timestamp.ts';
export type { Log } from './telemetry/log.ts';
export { printableLines } from './terminal.ts';
export { z } from 'zod';
