// The Kinesis Producer Library's aggregate: a magic number, a protobuf message, and that message's MD5.
import { createHash } from 'node:crypto';

const MAGIC = Buffer.from([0xf3, 0x89, 0x9a, 0xc2]);
const MD5_BYTES = 16;
// Protobuf tags: the field's number times eight, plus 2 where a length follows.
const KEY_TABLE_TAG = 0x0a;
const RECORD_TAG = 0x1a;
const KEY_INDEX_TAG = 0x08;
const DATA_TAG = 0x1a;
const KEY_INDEX_FIELD_BYTES = 2;

function fieldBytes(contentBytes: number): number {
  let lengthBytes = 1;
  for (let rest = contentBytes >>> 7; rest > 0; rest >>>= 7) lengthBytes++;
  return 1 + lengthBytes + contentBytes;
}

function writeFieldHead(target: Buffer, start: number, tag: number, contentBytes: number): number {
  let at = start;
  let rest = contentBytes;
  target[at++] = tag;
  for (; rest > 0x7f; rest >>>= 7) target[at++] = (rest & 0x7f) | 0x80;
  target[at++] = rest;
  return at;
}

export function emptyAggregateBytes(keyBytes: number): number {
  return MAGIC.length + fieldBytes(keyBytes) + MD5_BYTES;
}

/** What one line adds to an aggregate. */
export function aggregatedLineBytes(lineBytes: number): number {
  return fieldBytes(KEY_INDEX_FIELD_BYTES + fieldBytes(lineBytes));
}

let scratch = Buffer.alloc(0);

/**
 * Aggregates newline-ended lines into memory that the next call reuses. The key must be the Kinesis
 * record's own: the KCL drops an aggregate whose inner key belongs to another shard.
 */
export function aggregate(lines: Buffer, key: string, aggregateBytes: number): Buffer {
  if (scratch.length < aggregateBytes) scratch = Buffer.allocUnsafeSlow(aggregateBytes);
  const target = scratch;
  // With the lines at the end of the same buffer, each moves into place without a view being made of it.
  let start = aggregateBytes - lines.length;
  const offset = start;
  lines.copy(target, start);
  let at = writeFieldHead(target, MAGIC.copy(target), KEY_TABLE_TAG, Buffer.byteLength(key));
  at += target.write(key, at);
  while (start < aggregateBytes) {
    const end = offset + (lines.indexOf(0x0a, start - offset) + 1 || lines.length);
    at = writeFieldHead(target, at, RECORD_TAG, KEY_INDEX_FIELD_BYTES + fieldBytes(end - start));
    target[at++] = KEY_INDEX_TAG;
    target[at++] = 0;
    at = writeFieldHead(target, at, DATA_TAG, end - start);
    target.copyWithin(at, start, end);
    at += end - start;
    start = end;
  }
  at += createHash('md5').update(target.subarray(MAGIC.length, at)).digest().copy(target, at);
  return target.subarray(0, at);
}
