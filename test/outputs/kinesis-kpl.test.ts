import fc from 'fast-check';
import { expect, test } from 'vitest';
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
