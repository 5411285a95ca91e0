import { gunzipSync, inflateRawSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { deflateBlock } from '../../src/buffer/block.ts';
import {
  blocksOf,
  chunkId,
  encodeChunkFrame,
  openFileName,
  parseFileName,
  sealedFileName,
  sequenceOf,
  type ChunkFrameMeta,
} from '../../src/buffer/chunk-format.ts';
import { gzipMember } from '../../src/buffer/gzip-member.ts';
import { tagMatches } from '../../src/engine/tag-match.ts';
import { encodeFrame, readFrames, unbrokenPrefix } from '../../src/storage/frame.ts';

const SEEDED = { seed: 1, numRuns: 500 };
const bytes = fc.uint8Array({ maxLength: 300, size: 'max' }).map((array) => Buffer.from(array));

test('arbitrary bytes and the frames of another file hold no frame', () => {
  const piece = fc.oneof(
    bytes,
    fc.constant(Buffer.from('TRF\x01')),
    bytes.map((body) => encodeFrame('other', {}, [body])),
  );
  fc.assert(
    fc.property(fc.array(piece), (pieces) => {
      expect(readFrames('own', Buffer.concat(pieces))).toEqual([]);
    }),
    SEEDED,
  );
});

test('a changed byte and a cut cost only the frames that they touch', () => {
  fc.assert(
    fc.property(
      fc.array(bytes, { minLength: 1 }),
      fc.nat(),
      fc.integer({ min: 1, max: 255 }),
      fc.nat(400),
      (bodies, place, mask, cutBytes) => {
        const file = Buffer.concat(bodies.map((body, index) => encodeFrame('own', index, [body])));
        const whole = readFrames<number>('own', Buffer.from(file));
        expect(whole.map(({ body }) => body)).toEqual(bodies);
        const at = place % file.length;
        file[at]! ^= mask;
        const length = Math.max(0, file.length - cutBytes);
        const frames = readFrames<number>('own', file.subarray(0, length));
        expect(frames).toEqual(whole.filter(({ start, end }) => end <= length && (at < start || at >= end)));
        expect(unbrokenPrefix(frames)).toEqual(whole.filter(({ end }) => end <= Math.min(at, length)));
      },
    ),
    { ...SEEDED, numRuns: 200 },
  );
});

test('blocks join into one gzip member, also inside the memory that holds them', () => {
  const raw = fc
    .tuple(bytes, fc.integer({ min: 1, max: 300 }))
    .map(([unit, times]) => Buffer.concat([...Array<Buffer>(times).fill(unit), Buffer.from('\n')]));
  const content = {
    source: { kind: 'file', tag: 't', host: 'h', path: '/p' },
    encoding: 'raw',
    positions: {},
  } as const;
  fc.assert(
    fc.property(fc.array(raw, { minLength: 1, maxLength: 5 }), (raws) => {
      const blocks = raws.map((text) => deflateBlock(text, 0, 1));
      const member = gzipMember(blocks);
      expect(gunzipSync(member).equals(Buffer.concat(raws))).toBe(true);
      // A raw inflate stops at the first final block, so it sees only one member.
      expect(inflateRawSync(member.subarray(10, -8)).equals(Buffer.concat(raws))).toBe(true);
      const file = Buffer.concat(blocks.map((block) => encodeChunkFrame('id', content, [block])));
      expect(gzipMember(blocksOf(readFrames<ChunkFrameMeta>('id', file)), file).equals(member)).toBe(true);
    }),
    { ...SEEDED, numRuns: 200 },
  );
});

test('chunk file names keep their id and totals, and sort by sequence', () => {
  const number = fc.maxSafeNat();
  fc.assert(
    fc.property(number, number, number, number, (sequence, other, records, rawBytes) => {
      const summary = { id: chunkId(sequence), records, rawBytes };
      expect(parseFileName(sealedFileName(summary))).toEqual({ ...summary, sealed: true });
      expect(parseFileName(openFileName(summary.id))).toMatchObject({ id: summary.id, sealed: false });
      expect(parseFileName(`${sealedFileName(summary)}~`)).toBeUndefined();
      expect(sequenceOf(summary.id)).toBe(sequence);
      expect(summary.id < chunkId(other)).toBe(sequence < other);
    }),
    SEEDED,
  );
});

test('a tag pattern agrees with the equivalent regular expression', () => {
  const text = (units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
  fc.assert(
    fc.property(text(['a', 'b', '.', '*', '*']), text(['a', 'b', '.']), (pattern, tag) => {
      const expression = new RegExp(`^${pattern.replaceAll('.', '\\.').replaceAll('*', '.*')}$`);
      expect(tagMatches(pattern, tag)).toBe(expression.test(tag));
    }),
    { ...SEEDED, numRuns: 5000 },
  );
});
