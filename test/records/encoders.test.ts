import { isUtf8 } from 'node:buffer';
import fc from 'fast-check';
import {
  ByteArena,
  jsonEncoding,
  jsonWithIdentityEncoding,
  rawEncoding,
  RecordBatch,
  RecordFlag,
  type Encoding,
  type SourceIdentity,
} from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { parseJsonLines } from '../support/capture.ts';

const SOURCE: SourceIdentity = { kind: 'file', tag: 'a"b', host: 'hôte', path: '/var/log/x\n.log' };

const anyLine = fc.oneof(
  fc.uint8Array({ maxLength: 40 }).map((bytes) => Buffer.from(bytes)),
  fc.string({ unit: 'binary', maxLength: 40 }).map((text) => Buffer.from(text)),
  fc
    .string({
      unit: fc.constantFrom('"', '\\', '\t', '\0', '\x1f', ' ', 'a', 'é'),
      maxLength: 900,
      size: 'max',
    })
    .map((text) => Buffer.from(text)),
);
const anyRecord = fc.record({
  line: anyLine,
  time: fc.constantFrom('2027-01-04T10:00:00Z', '2027-01-04T10:00:00.123456789+05:30'),
  stream: fc.nat(2),
  partial: fc.boolean(),
  malformed: fc.boolean(),
  carriageReturn: fc.boolean(),
  part: fc.nat(3),
});
type TestRecord = typeof anyRecord extends fc.Arbitrary<infer Value> ? Value : never;

function encode(encoding: Encoding, records: TestRecord[]) {
  // Both start too small, so that growing is part of every run.
  const batch = new RecordBatch(1);
  const out = new ByteArena(1);
  for (const { line, time, stream, partial, malformed, carriageReturn, part } of records) {
    const timeStart = batch.appendText(time);
    const logStart = batch.append(line);
    const marks =
      (partial ? RecordFlag.Partial : 0) |
      (malformed ? RecordFlag.Malformed : 0) |
      (carriageReturn ? RecordFlag.CarriageReturn : 0);
    batch.push(
      timeStart,
      logStart,
      0,
      logStart,
      batch.length,
      stream | marks | (part << RecordFlag.PartShift),
    );
  }
  const invalid = encoding.encoderFor(SOURCE).encode(batch, 0, batch.count, out);
  return { bytes: out.bytes.subarray(0, out.length), invalid };
}

function expectedFields({ line, time, stream, partial, malformed, part }: TestRecord) {
  return {
    time,
    stream: [undefined, 'stdout', 'stderr'][stream],
    log: line.toString(),
    part: part || undefined,
    partial: partial || undefined,
    malformed: malformed || undefined,
  };
}

test('JSON.parse reads back every record, with only invalid UTF-8 replaced and counted', () => {
  fc.assert(
    fc.property(fc.array(anyRecord, { maxLength: 8 }), (records) => {
      const { bytes, invalid } = encode(jsonEncoding, records);
      expect(isUtf8(bytes)).toBe(true);
      expect(parseJsonLines(bytes)).toEqual(records.map(expectedFields));
      expect(invalid).toBe(records.filter(({ line }) => !isUtf8(line)).length);
    }),
    { seed: 1, numRuns: 400 },
  );
});

test('an identity in each record stays text', () => {
  fc.assert(
    fc.property(fc.array(anyRecord, { maxLength: 4 }), (records) => {
      const identity = { tag: 'a"b', host: 'hôte', path: '/var/log/x\n.log' };
      expect(parseJsonLines(encode(jsonWithIdentityEncoding, records).bytes)).toEqual(
        records.map((record) => ({ ...expectedFields(record), ...identity })),
      );
    }),
    { seed: 2, numRuns: 100 },
  );
});

test('raw output is the bytes of each line with its own line ending', () => {
  fc.assert(
    fc.property(fc.array(anyRecord, { maxLength: 8 }), (records) => {
      const expected = records.flatMap(({ line, carriageReturn }) => [
        line,
        Buffer.from(carriageReturn ? '\r\n' : '\n'),
      ]);
      expect(encode(rawEncoding, records).bytes.equals(Buffer.concat(expected))).toBe(true);
    }),
    { seed: 3, numRuns: 200 },
  );
});
