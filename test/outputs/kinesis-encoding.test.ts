import fc from 'fast-check';
import { expect, test } from 'vitest';
import { writeBase64 } from '../../plugins/outputs/kinesis/base64.ts';
import { aggregate, aggregatedLineBytes, emptyAggregateBytes } from '../../plugins/outputs/kinesis/kpl.ts';
import { deaggregate } from '../support/kinesis.ts';

test("AWS's deaggregator returns the lines and key of any aggregate, whose size is as predicted", () => {
  // Around the lengths at which a protobuf length takes another byte.
  const anyLength = fc.oneof(fc.nat(140), fc.integer({ min: 16_370, max: 16_390 }));
  const anyLine = fc.tuple(anyLength, fc.uint8Array({ minLength: 1 })).map(([length, pattern]) => {
    const line = Buffer.alloc(
      length + 1,
      pattern.map((byte) => (byte === 0x0a ? 0 : byte)),
    );
    return line.fill('\n', length);
  });
  const anyKey = fc.integer({ min: 1, max: 256 }).map((length) => 'k'.repeat(length));
  const property = fc.property(fc.array(anyLine, { minLength: 1 }), anyKey, (lines, key) => {
    const bytes = lines.reduce(
      (sum, line) => sum + aggregatedLineBytes(line.length),
      emptyAggregateBytes(key.length),
    );
    const data = aggregate(Buffer.concat(lines), key, bytes);
    expect(data.length).toBe(bytes);
    expect(
      deaggregate({ key: 'outer', data }).map((record) => [record.key, record.data.toString('hex')]),
    ).toEqual(lines.map((line) => [key, line.toString('hex')]));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("any range's base64 is the same as Node's", () => {
  const anyLength = fc.oneof(fc.nat(10), fc.integer({ min: 2040, max: 2056 }), fc.nat(80_000));
  const property = fc.property(
    fc.uint8Array({ minLength: 1 }),
    fc.nat(5),
    anyLength,
    (pattern, start, length) => {
      const memory = Buffer.alloc(start + length + 2, pattern);
      const end = start + length;
      const target = Buffer.alloc(length * 2 + 8);
      const written = writeBase64({ memory, start, end }, target, new DataView(target.buffer), 1);
      expect(target.toString('latin1', 1, written)).toBe(memory.toString('base64', start, end));
    },
  );
  fc.assert(property, { seed: 1, numRuns: 300 });
});
