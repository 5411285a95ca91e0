import { RecordFlag, type RecordBatch } from './batch.ts';
import { ByteArena, copyBytes } from './byte-arena.ts';
import type { Encoder, Encoding } from './encoder.ts';
import { identityFields, type SourceIdentity } from './identity.ts';
import { Literal } from './literal.ts';
import { MsgpackReader } from './msgpack/reader.ts';
import { appendJson } from './msgpack/to-json.ts';
import { TimestampReader } from './timestamp.ts';

// Writes the forward protocol's entries, `[EventTime, record]`, in MessagePack.

/** Headers, keys and marks. */
const MAX_OVERHEAD_BYTES = 128;
/** An array of two, an 8-byte extension, and its type. */
const ENTRY_START = 0x92d700_00;
const MAP_32 = 0xdf;
const MAP_32_HEADER_BYTES = 5;
const MARK_FLAGS =
  RecordFlag.Partial | RecordFlag.Malformed | RecordFlag.CarriageReturn | (-1 << RecordFlag.PartShift);

/** Returns the offset at which the text belongs. */
function writeTextHeader(target: DataView, at: number, length: number): number {
  if (length < 32) {
    target.setUint8(at, 0xa0 | length);
    return at + 1;
  }
  if (length < 256) {
    target.setUint16(at, 0xd900 | length);
    return at + 2;
  }
  target.setUint8(at, 0xdb);
  target.setUint32(at + 1, length);
  return at + 5;
}

/** Keys and values without the map's header, for the few types that constant fields have. */
function packPairs(fields: object): Buffer {
  const packed = Object.entries(fields)
    .flat()
    .map((value: unknown): Buffer => {
      if (value === true) return Buffer.of(0xc3);
      if (typeof value === 'object')
        return Buffer.concat([Buffer.of(0x80 | Object.keys(value!).length), packPairs(value!)]);
      const header = Buffer.alloc(5, 0xce);
      if (typeof value === 'number') return header.subarray(0, header.writeUInt32BE(value, 1));
      const text = Buffer.from(value as string);
      const headerBytes = writeTextHeader(new DataView(header.buffer, header.byteOffset), 0, text.length);
      return Buffer.concat([header.subarray(0, headerBytes), text]);
    });
  return Buffer.concat(packed);
}

const TIME_KEY = new Literal(Buffer.from('\xa4time', 'latin1'));
const LOG_KEY = new Literal(Buffer.from('\xa3log', 'latin1'));
const STREAM_PAIRS = [{}, { stream: 'stdout' }, { stream: 'stderr' }].map(
  (pair) => new Literal(packPairs(pair)),
);
const marksByFlags = new Map<number, { pairs: number; literal: Literal }>();

function marksOf(flags: number): { pairs: number; literal: Literal } {
  const known = marksByFlags.get(flags);
  if (known) return known;
  const part = flags >>> RecordFlag.PartShift;
  const fields = {
    ...(part > 0 && { part }),
    ...(flags & RecordFlag.Partial && { partial: true }),
    ...(flags & RecordFlag.Malformed && { malformed: true }),
    ...(flags & RecordFlag.CarriageReturn && { crlf: true }),
  };
  const marks = { pairs: Object.keys(fields).length, literal: new Literal(packPairs(fields)) };
  if (part === 0) marksByFlags.set(flags, marks);
  return marks;
}

const timestamps = new TimestampReader();

class ForwardEncoder implements Encoder {
  private readonly identity: Literal;
  private readonly identityPairs: number;
  /** EventTime cannot hold how a runtime spelled the time, so container records carry its text too. */
  private readonly timeTextFlags: number;

  constructor(source: SourceIdentity) {
    const fields = identityFields(source);
    this.identity = new Literal(packPairs(fields));
    this.identityPairs = Object.keys(fields).length;
    this.timeTextFlags = RecordFlag.TimeField | (source.kind === 'tag' ? 0 : RecordFlag.StreamMask);
  }

  encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
    for (let index = from; index < to; index++) this.encodeEntry(batch, index, out);
    return 0;
  }

  private encodeEntry(batch: RecordBatch, index: number, out: ByteArena): void {
    const flags = batch.flags[index]!;
    const timeStart = batch.timeStart[index]!;
    const timeEnd = batch.timeEnd[index]!;
    const stream = flags & RecordFlag.StreamMask;
    const hasTime = (flags & this.timeTextFlags) !== 0;
    const hasLog = (flags & RecordFlag.NoLog) === 0;
    const hasFields = (flags & RecordFlag.Fields) !== 0;
    const marks = (flags & MARK_FLAGS) === 0 ? undefined : marksOf(flags & MARK_FLAGS);
    const pairs =
      Number(hasTime) +
      Number(stream !== 0) +
      Number(hasLog) +
      this.identityPairs +
      (marks?.pairs ?? 0) +
      (hasFields ? batch.view.getUint32(batch.fieldsStart[index]! + 1) : 0);
    out.reserve(batch.contentBytes(index) + timeEnd - timeStart + this.identity.length + MAX_OVERHEAD_BYTES);
    const target = out.view;
    let at = out.length;

    timestamps.read(batch.bytes, batch.view, timeStart, timeEnd);
    target.setUint32(at, ENTRY_START);
    target.setUint32(at + 3, Math.min(Math.max(0, timestamps.seconds(batch.bytes, timeStart)), 0xffffffff));
    target.setUint32(at + 7, timestamps.nanoseconds(batch.bytes, timeStart));
    at += 11;
    target.setUint8(at++, pairs < 16 ? 0x80 | pairs : MAP_32);
    if (pairs >= 16) {
      target.setUint32(at, pairs);
      at += 4;
    }
    if (hasTime) at = writeText(batch, timeStart, timeEnd, out, TIME_KEY.writeTo(target, at));
    at = STREAM_PAIRS[stream]!.writeTo(target, at);
    if (hasLog)
      at = writeText(batch, batch.logStart[index]!, batch.logEnd[index]!, out, LOG_KEY.writeTo(target, at));
    if (marks) at = marks.literal.writeTo(target, at);
    if (hasFields)
      at = copyBytes(
        batch,
        batch.fieldsStart[index]! + MAP_32_HEADER_BYTES,
        batch.fieldsEnd[index]!,
        out,
        at,
      );
    out.length = this.identity.writeTo(target, at);
  }
}

function writeText(batch: RecordBatch, start: number, end: number, out: ByteArena, at: number): number {
  return copyBytes(batch, start, end, out, writeTextHeader(out.view, at, end - start));
}

function splitEntries(encoded: Buffer): Buffer[] {
  const reader = new MsgpackReader().reset(encoded);
  const entries: Buffer[] = [];
  for (let start = 0; start < encoded.length; start = reader.at) {
    reader.skip(-1);
    entries.push(encoded.subarray(start, reader.at));
  }
  return entries;
}

function entriesAsLines(encoded: Buffer): Buffer {
  const source = new ByteArena(encoded.length);
  const lines = new ByteArena(encoded.length * 2);
  for (let at = source.append(encoded); at < source.length; lines.appendText('\n'))
    at = appendJson(source, at, lines);
  return lines.bytes.subarray(0, lines.length);
}

export const forwardEncoding: Encoding = {
  name: 'forward',
  encoderFor: (source) => new ForwardEncoder(source),
  split: splitEntries,
  asLines: entriesAsLines,
};
