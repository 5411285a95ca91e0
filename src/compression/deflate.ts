import { ByteArena } from '../records/byte-arena.ts';
import { HuffmanCode } from './huffman.ts';
import { findMatches, forgetHistory, tokens } from './match-finder.ts';
import {
  DISTANCE_TOKENS,
  distanceExtraBits,
  LENGTH_TOKENS,
  lengthCode,
  SHORTEST_LENGTH,
  TOKEN_INDEX_BITS,
  TOKEN_INDEX_MASK,
} from './tokens.ts';

// Writes RFC 1951 blocks with dynamic codes. Section numbers below refer to it.

const END_OF_BLOCK = 256;
const DISTANCE_SYMBOLS = 30;
const DYNAMIC_BLOCK = 0b100;
const MAX_HEADER_BYTES = 512;
/** 3.2.7 */
const HEADER_CODE_ORDER = [16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15];
const FEW_ZEROS = { symbol: 17, min: 3, extraBits: 3 };
const MANY_ZEROS = { symbol: 18, min: 11, max: 138, extraBits: 7 };
const LENGTH_CODES = Array.from({ length: 256 }, (_, index) => lengthCode(index + SHORTEST_LENGTH));

const literalCode = new HuffmanCode(286, 15);
// With 13 extra bits and 7 pending ones, 11 is the most that lets a distance go out in one 32-bit write.
const distanceCode = new HuffmanCode(DISTANCE_SYMBOLS, 11);
const headerCode = new HuffmanCode(HEADER_CODE_ORDER.length, 7);

const tokenCounts = new Int32Array(DISTANCE_TOKENS + DISTANCE_SYMBOLS);
/** For each token: its bits from bit 10, the width of those from bit 5, and the width with its extra bits. */
const tokenCodes = new Int32Array(tokenCounts.length);

const output = new ByteArena(256 * 1024);
/** The bits of the output's last, incomplete byte. */
let pendingBits = 0;
let pendingCount = 0;

function writeBits(bits: number, count: number): void {
  pendingBits |= bits << pendingCount;
  for (pendingCount += count; pendingCount >= 8; pendingCount -= 8) {
    output.bytes[output.length++] = pendingBits;
    pendingBits >>= 8;
  }
}

function countTokens(tokenCount: number): void {
  tokenCounts.fill(0);
  for (let index = 0; index < tokenCount; index++) tokenCounts[tokens[index]! & TOKEN_INDEX_MASK]!++;
}

function buildCodes(): void {
  literalCode.counts.fill(0).set(tokenCounts.subarray(0, LENGTH_TOKENS));
  literalCode.counts[END_OF_BLOCK] = 1;
  LENGTH_CODES.forEach(
    ({ symbol }, index) => (literalCode.counts[symbol]! += tokenCounts[LENGTH_TOKENS + index]!),
  );
  distanceCode.counts.set(tokenCounts.subarray(DISTANCE_TOKENS));
  literalCode.build();
  distanceCode.build();

  const { codes, lengths } = literalCode;
  for (let index = 0; index < 256; index++) {
    const { symbol, extra, extraBits } = LENGTH_CODES[index]!;
    const lengthBits = codes[symbol]! | (extra << lengths[symbol]!);
    tokenCodes[index] = (codes[index]! << 10) | lengths[index]!;
    tokenCodes[LENGTH_TOKENS + index] = (lengthBits << 10) | (lengths[symbol]! + extraBits);
  }
  for (let symbol = 0; symbol < DISTANCE_SYMBOLS; symbol++) {
    const width = distanceCode.lengths[symbol]!;
    tokenCodes[DISTANCE_TOKENS + symbol] =
      (distanceCode.codes[symbol]! << 10) | (width << 5) | (width + distanceExtraBits(symbol));
  }
}

const codeLengths = new Uint8Array(literalCode.lengths.length + DISTANCE_SYMBOLS);

/** Visits the two codes' lengths as header symbols, with runs of zeros shortened. */
function forEachHeaderSymbol(visit: (symbol: number, extra: number, extraBits: number) => void): void {
  for (let index = 0; index < codeLengths.length;) {
    let zeros = 0;
    while (zeros < MANY_ZEROS.max && codeLengths[index + zeros] === 0) zeros++;
    if (zeros < FEW_ZEROS.min) {
      visit(codeLengths[index++]!, 0, 0);
    } else {
      const run = zeros < MANY_ZEROS.min ? FEW_ZEROS : MANY_ZEROS;
      visit(run.symbol, zeros - run.min, run.extraBits);
      index += zeros;
    }
  }
}

function writeHeader(): void {
  codeLengths.set(literalCode.lengths);
  codeLengths.set(distanceCode.lengths, literalCode.lengths.length);
  headerCode.counts.fill(0);
  forEachHeaderSymbol((symbol) => headerCode.counts[symbol]!++);
  headerCode.build();

  writeBits(DYNAMIC_BLOCK, 3);
  writeBits(literalCode.lengths.length - 257, 5);
  writeBits(DISTANCE_SYMBOLS - 1, 5);
  writeBits(HEADER_CODE_ORDER.length - 4, 4);
  for (const symbol of HEADER_CODE_ORDER) writeBits(headerCode.lengths[symbol]!, 3);
  forEachHeaderSymbol((symbol, extra, extraBits) => {
    writeBits(headerCode.codes[symbol]!, headerCode.lengths[symbol]!);
    writeBits(extra, extraBits);
  });
}

function writeTokens(tokenCount: number): void {
  const { view } = output;
  // `| 0` keeps these in registers as integers.
  let at = output.length | 0;
  let bits = pendingBits | 0;
  let count = pendingCount | 0;
  for (let index = 0; index < tokenCount; index++) {
    const token = tokens[index]!;
    const code = tokenCodes[token & TOKEN_INDEX_MASK]!;
    bits |= ((code >> 10) | ((token >> TOKEN_INDEX_BITS) << (code >> 5))) << count;
    count = (count + (code & 31)) | 0;
    // The whole word is always stored, and only its complete bytes are passed.
    view.setInt32(at, bits, true);
    at = (at + (count >> 3)) | 0;
    bits >>= count & 24;
    count &= 7;
  }
  output.length = at;
  pendingBits = bits;
  pendingCount = count;
}

/**
 * Deflates log text, ending with a sync flush and no final block, so that results can be concatenated.
 * On logs it matches the size of zlib's default level in about a third of the time.
 * The result is valid until the next call.
 */
export function deflateLog(raw: Buffer): Buffer {
  const input = new DataView(raw.buffer, raw.byteOffset, raw.length);
  forgetHistory();
  output.length = 0;
  for (let from = 0; from < raw.length;) {
    const { tokenCount, end } = findMatches(input, from);
    output.reserve(MAX_HEADER_BYTES + tokenCount * 3);
    countTokens(tokenCount);
    buildCodes();
    writeHeader();
    writeTokens(tokenCount);
    writeBits(literalCode.codes[END_OF_BLOCK]!, literalCode.lengths[END_OF_BLOCK]!);
    from = end;
  }
  // An empty stored block (3.2.4) brings the stream to a byte boundary.
  writeBits(0, 3);
  writeBits(0, -pendingCount & 7);
  writeBits(0, 16);
  writeBits(0xffff, 16);
  return output.bytes.subarray(0, output.length);
}
