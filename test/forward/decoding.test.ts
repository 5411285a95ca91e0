import { gunzipSync } from 'node:zlib';
import { decodeMulti, encode } from '@msgpack/msgpack';
import fc from 'fast-check';
import {
  ByteArena,
  forwardEncoding,
  jsonEncoding,
  MsgpackError,
  type Encoding,
  type RecordBatch,
} from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { readEnvelope } from '../../plugins/inputs/forward/envelope.ts';
import { decodePayload } from '../../plugins/inputs/forward/payload.ts';
import { Framer, OversizeError } from '../../plugins/shared/forward/framer.ts';
import { deflateBlock } from '../../src/buffer/block.ts';
import { gzipMember } from '../../src/buffer/gzip-member.ts';
import { splitIntoPieces } from '../../src/buffer/pieces.ts';
import { parseJsonLines } from '../support/capture.ts';
import { eventTime, pack } from './peers.ts';

const key = fc
  .oneof(fc.constantFrom('log', 'stream', 'part', 'partial', 'kubernetes'), fc.string({ unit: 'grapheme' }))
  .filter((name) => !['time', '__proto__'].includes(name));
const { value } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, true, false, 'stdout', 'x'.repeat(300), 'y'.repeat(70_000)),
    fc.string({ unit: 'grapheme', maxLength: 40 }),
    fc.integer({ min: -200, max: 70_000 }),
    fc.maxSafeInteger(),
    fc.double({ noNaN: true, noDefaultInfinity: true }).filter((number) => !Object.is(number, -0)),
    fc.array(tie('value'), { maxLength: 18 }),
    fc.dictionary(key, tie('value'), { maxKeys: 4, noNullPrototype: true }),
  ),
}));
const entry = fc.record({
  seconds: fc.integer({ min: 1, max: 2 ** 32 - 3 }),
  nanoseconds: fc.oneof(
    fc.nat(999_999_999),
    fc.nat(999).map((ms) => ms * 1e6),
  ),
  record: fc.dictionary(key, value, { maxKeys: 20, size: 'max', noNullPrototype: true }),
});
// Neighbours often repeat, wholly or but for one value, which the decoder takes a shortcut for.
const entries = fc
  .array(
    fc.tuple(
      entry,
      fc.array(fc.constantFrom<object>({}, { extra: { n: 1 } }, { extra: { n: 2 } }), {
        minLength: 1,
        maxLength: 3,
      }),
    ),
    { maxLength: 3 },
  )
  .map((runs) =>
    runs.flatMap(([first, extras]) =>
      extras.map((extra) => ({ ...first, record: { ...first.record, ...extra } })),
    ),
  );
const messageOf = (list: (typeof entry extends fc.Arbitrary<infer Entry> ? Entry : never)[]) =>
  Buffer.from(
    encode(['t', list.map(({ seconds, nanoseconds, record }) => [eventTime(seconds, nanoseconds), record])]),
  );

function encodeBatch(encoding: Encoding, batch: RecordBatch) {
  const out = new ByteArena(1);
  encoding.encoderFor({ kind: 'tag', tag: 't' }).encode(batch, 0, batch.count, out);
  return out.bytes.subarray(0, out.length);
}

const decodeMessage = (message: Buffer) => decodePayload(readEnvelope(message)!, 1e6);

test('any record becomes JSON with the same fields and the same instant', () => {
  fc.assert(
    fc.property(entries, (list) => {
      const lines = parseJsonLines(encodeBatch(jsonEncoding, decodeMessage(messageOf(list))));
      expect(lines.map(({ time: _, ...record }) => record)).toEqual(list.map(({ record }) => record));
      expect(
        lines.map(({ time }) => [
          Math.floor(Date.parse(time) / 1000),
          Number(time.slice(20, -1).padEnd(9, '0')),
        ]),
      ).toEqual(list.map(({ seconds, nanoseconds }) => [seconds, nanoseconds]));
    }),
    { seed: 1, numRuns: 150 },
  );
});

test('any record is forwarded onwards unchanged', () => {
  fc.assert(
    fc.property(entries, (list) => {
      const encoded = encodeBatch(forwardEncoding, decodeMessage(messageOf(list)));
      expect([...decodeMulti(encoded)]).toEqual(
        list.map(({ seconds, nanoseconds, record }) => [eventTime(seconds, nanoseconds), record]),
      );
      expect(forwardEncoding.split(encoded)).toHaveLength(list.length);
    }),
    { seed: 2, numRuns: 150 },
  );
});

test('messages are found wherever the packets are cut', () => {
  fc.assert(
    fc.property(
      fc.array(value, { maxLength: 5 }),
      fc.infiniteStream(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.constant(30_000))),
      (values, sizes) => {
        const messages = values.map((item) => Buffer.from(encode(item)));
        const [stream, framer, found] = [Buffer.concat(messages), new Framer(), [] as Buffer[]];
        const largestBytes = Math.max(...messages.map(({ length }) => length));
        for (let at = 0; at < stream.length;) {
          framer.push(stream.subarray(at, (at += sizes.next().value)));
          for (let message; (message = framer.next(largestBytes));) found.push(message);
        }
        expect(found.map((message) => message.toString('hex'))).toEqual(
          messages.map((message) => message.toString('hex')),
        );
        expect(framer.bufferedBytes).toBe(0);
      },
    ),
    { seed: 3, numRuns: 150 },
  );
});

test('a message with changed bytes is refused as malformed or still gives valid JSON', () => {
  const record = {
    log: 'text',
    stream: 'stdout',
    time: '2027-01-04T10:00:00Z',
    a: [1.5, 2n ** 60n, { b: eventTime(1, 2) }],
  };
  const original = pack([
    't',
    [
      [eventTime(5, 6), record],
      [[7, {}], record],
    ],
  ]);
  let decoded = 0;
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.nat(original.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 }),
      (changes) => {
        const framer = new Framer();
        const bytes = Buffer.from(original);
        for (const [at, byte] of changes) bytes[at] = byte;
        framer.push(bytes);
        let batch: RecordBatch | undefined;
        try {
          const message = framer.next(10_000);
          const envelope = message && readEnvelope(message);
          batch = envelope && decodePayload(envelope, 1e6);
        } catch (error) {
          if (!(error instanceof MsgpackError || error instanceof OversizeError)) throw error;
        }
        if (!batch) return;
        decoded++;
        expect(parseJsonLines(encodeBatch(jsonEncoding, batch))).toHaveLength(batch.count);
        expect(forwardEncoding.split(encodeBatch(forwardEncoding, batch))).toHaveLength(batch.count);
      },
    ),
    { seed: 4, numRuns: 4000 },
  );
  expect(decoded).toBeGreaterThan(500);
});

test('pieces hold every record in order, and only a lone record exceeds the limits', () => {
  const lines = fc.array(fc.base64String({ maxLength: 600, size: 'max' }), { minLength: 1, maxLength: 12 });
  const limit = fc.option(fc.integer({ min: 100, max: 4000 }), { nil: undefined });
  fc.assert(
    fc.property(
      fc.array(lines, { minLength: 1, maxLength: 4 }),
      limit,
      limit,
      (groups, gzipBytes, rawBytes) => {
        const blocks = groups.map((group) =>
          deflateBlock(Buffer.from(`${group.join('\n')}\n`), 0, group.length),
        );
        const all = groups.flat();
        let next = 0;
        for (const piece of splitIntoPieces(
          gzipMember(blocks),
          blocks,
          { gzipBytes, rawBytes },
          jsonEncoding,
        )) {
          const text = gunzipSync(piece.gzip).toString();
          expect([piece.firstRecord, piece.rawBytes]).toEqual([next, text.length]);
          expect(text).toBe(`${all.slice(next, (next += piece.records)).join('\n')}\n`);
          const fits = piece.gzip.length <= (gzipBytes ?? Infinity) && text.length <= (rawBytes ?? Infinity);
          expect(fits || piece.records === 1).toBe(true);
        }
        expect(next).toBe(all.length);
      },
    ),
    { seed: 5, numRuns: 150 },
  );
});
