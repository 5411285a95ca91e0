import { sumOf, type Block } from './block.ts';

// RFC 1952: deflate, no flags, no time (so a retry sends the same bytes), made on Unix.
const HEADER = Buffer.from([0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3]);
const EMPTY_FINAL_BLOCK = Buffer.from([0x03, 0x00]);
const TRAILER_BYTES = 8;
export const GZIP_FRAMING_BYTES = HEADER.length + EMPTY_FINAL_BLOCK.length + TRAILER_BYTES;
const CRC_POLYNOMIAL = 0xedb88320 | 0;

/** The product of two polynomials modulo CRC-32's, with x⁰ in the top bit. */
function multiply(left: number, right: number): number {
  let product = 0;
  for (; left !== 0; left <<= 1) {
    if (left < 0) product ^= right;
    right = (right >>> 1) ^ (-(right & 1) & CRC_POLYNOMIAL);
  }
  return product;
}

/** Entry n advances a CRC past 2ⁿ bytes. The first is x⁸. */
const ADVANCE = [1 << 23];
while (ADVANCE.length < 32) ADVANCE.push(multiply(ADVANCE.at(-1)!, ADVANCE.at(-1)!));

/** The CRC-32 of two byte strings in a row, from their own CRCs. */
function combineCrc(first: number, second: number, secondBytes: number): number {
  let advanced = first | 0;
  for (let bit = 0, rest = secondBytes; rest !== 0; bit++, rest >>>= 1) {
    if (rest & 1) advanced = multiply(ADVANCE[bit]!, advanced);
  }
  return (advanced ^ second) >>> 0;
}

/**
 * Joins blocks into one gzip member without compressing again.
 * The target may be the chunk that holds the blocks: a frame's head is longer than gzip's framing,
 * so every block moves towards the start.
 */
export function gzipMember(blocks: readonly Block[], target?: Buffer): Buffer {
  const member =
    target ?? Buffer.allocUnsafe(GZIP_FRAMING_BYTES + sumOf(blocks, (block) => block.deflated.length));
  let length = HEADER.copy(member);
  let crc = 0;
  for (const block of blocks) {
    length += block.deflated.copy(member, length);
    crc = combineCrc(crc, block.rawCrc, block.rawBytes);
  }
  length += EMPTY_FINAL_BLOCK.copy(member, length);
  length = member.writeUInt32LE(crc, length);
  length = member.writeUInt32LE(sumOf(blocks, (block) => block.rawBytes) % 2 ** 32, length);
  return member.subarray(0, length);
}

/** The blocks of a member as they lie in it, since building it in place has moved them. */
export function blocksWithin(member: Buffer, blocks: readonly Block[]): Block[] {
  let offset = HEADER.length;
  return blocks.map((block) => ({
    ...block,
    deflated: member.subarray(offset, (offset += block.deflated.length)),
  }));
}
