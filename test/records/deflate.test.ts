import { constants, gzipSync, inflateRawSync } from 'node:zlib';
import fc from 'fast-check';
import { inflateSync } from 'fflate';
import { expect, test } from 'vitest';
import { deflateLog } from '../../src/compression/deflate.ts';
import { Random } from '../support/random.ts';
import { createLineGenerator } from '../support/workload.ts';

const FINAL_BLOCK = Buffer.of(3, 0);

function expectRoundTrip(raw: Buffer) {
  const deflated = deflateLog(raw);
  expect(inflateRawSync(deflated, { finishFlush: constants.Z_SYNC_FLUSH }).equals(raw)).toBe(true);
  expect(raw.equals(inflateSync(Buffer.concat([deflated, FINAL_BLOCK])))).toBe(true);
}

function randomBytes(seed: number, length: number, alphabet = 256) {
  const random = new Random(seed);
  return Buffer.from(Array.from({ length }, () => random.below(alphabet)));
}

test('two independent decoders restore any bytes', () => {
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 400 }), (bytes) => expectRoundTrip(Buffer.from(bytes))),
    { seed: 1, numRuns: 300 },
  );
});

test('text made of noise and copies from every distance is restored', () => {
  const distance = fc.oneof(
    fc.integer({ min: 1, max: 300 }),
    fc.integer({ min: 32_760, max: 32_775 }),
    fc.integer({ min: 65_530, max: 65_540 }),
    fc.integer({ min: 1, max: 70_000 }),
  );
  const step = fc.record({ noise: fc.nat(6), distance, length: fc.oneof(fc.nat(20), fc.nat(600)) });
  const text = fc.record({
    start: fc.constantFrom(1, 40, 33_000, 66_000),
    alphabet: fc.constantFrom(2, 16, 256),
    steps: fc.array(step, { maxLength: 200, size: 'max' }),
  });
  fc.assert(
    fc.property(text, ({ start, alphabet, steps }) => {
      const random = new Random(start);
      const bytes = [...randomBytes(steps.length, start, alphabet)];
      for (const { noise, distance, length } of steps) {
        for (let index = 0; index < noise; index++) bytes.push(random.below(alphabet));
        const back = Math.min(distance, bytes.length);
        for (let index = 0; index < length; index++) bytes.push(bytes[bytes.length - back]!);
      }
      expectRoundTrip(Buffer.from(bytes));
    }),
    { seed: 2, numRuns: 120 },
  );
});

test('runs of one byte are restored at every length around the longest match', () => {
  for (let length = 0; length < 800; length++) expectRoundTrip(Buffer.alloc(length, 'a'));
  expectRoundTrip(Buffer.alloc(3_000_000));
});

test('input that needs several blocks is restored, and noise barely grows', () => {
  for (const length of [65_531, 65_535, 65_536, 65_537, 65_548, 300_000])
    expectRoundTrip(randomBytes(3, length));
  expect(deflateLog(randomBytes(4, 300_000)).length).toBeLessThan(301_000);
});

test('frequencies that would need codes of more than 15 bits are restored', () => {
  const random = new Random(5);
  const bytes = Array.from({ length: 60_000 }, () => random.below(200));
  for (let symbol = 200, count = 1, next = 1; count < 3000; symbol++, [count, next] = [next, count + next]) {
    for (let index = 0; index < count; index++) bytes[random.below(bytes.length)] = symbol;
  }
  expectRoundTrip(Buffer.from(bytes));
});

test('a block never refers to the one before it or reads outside its view', () => {
  const memory = Buffer.from('the same words again and again. '.repeat(50));
  deflateLog(memory);
  expectRoundTrip(memory.subarray(7, 900));
});

test.each(['json', 'text'] as const)(
  "%s logs come out within 3%% of the size of zlib's default level",
  (style) => {
    const lineOf = createLineGenerator({ seed: 6, style });
    const raw = Buffer.from(Array.from({ length: 1500 }, (_, index) => `${lineOf(index)}\n`).join(''));
    expectRoundTrip(raw);
    expect(deflateLog(raw).length).toBeLessThan(gzipSync(raw).length * 1.03);
  },
);
