import type { Piece, PieceLimits } from '../api/output.ts';
import type { Encoding } from '../records/encoder.ts';
import { deflateBlock, inflateBlock, sumOf, type Block } from './block.ts';
import { GZIP_FRAMING_BYTES, gzipMember } from './gzip-member.ts';

/** How much of the tighter limit this would take, as one gzip member. */
function shareOf(limits: PieceLimits, deflatedBytes: number, rawBytes: number): number {
  const { gzipBytes = Infinity, rawBytes: maxRawBytes = Infinity } = limits;
  return Math.max((deflatedBytes + GZIP_FRAMING_BYTES) / gzipBytes, rawBytes / maxRawBytes);
}

function divideToFit(block: Block, limits: PieceLimits, encoding: Encoding): Block[] {
  const share = shareOf(limits, block.deflated.length, block.rawBytes);
  if (share <= 1 || block.records === 1) return [block];
  const records = encoding.split(inflateBlock(block));
  // Smaller blocks compress less well, so aim below the limit rather than divide twice.
  const recordsEach = Math.ceil(records.length / Math.ceil(share * 1.2));
  const blocks: Block[] = [];
  for (let first = 0; first < records.length; first += recordsEach) {
    const some = records.slice(first, first + recordsEach);
    blocks.push(...divideToFit(deflateBlock(Buffer.concat(some), block.hour, some.length), limits, encoding));
  }
  return blocks;
}

/** Groups blocks into gzip members within the limits. Only a block that is too large alone is compressed again. */
export function splitIntoPieces(
  whole: Buffer,
  blocks: readonly Block[],
  limits: PieceLimits,
  encoding: Encoding,
): Piece[] {
  const groups: Block[][] = [];
  let deflatedBytes = 0;
  let rawBytes = 0;
  for (const block of blocks.flatMap((original) => divideToFit(original, limits, encoding))) {
    deflatedBytes += block.deflated.length;
    rawBytes += block.rawBytes;
    if (groups.length > 0 && shareOf(limits, deflatedBytes, rawBytes) <= 1) {
      groups.at(-1)!.push(block);
    } else {
      groups.push([block]);
      deflatedBytes = block.deflated.length;
      rawBytes = block.rawBytes;
    }
  }
  let nextRecord = 0;
  return groups.map((group) => {
    const records = sumOf(group, (block) => block.records);
    nextRecord += records;
    return {
      gzip:
        groups.length === 1 && group[0] === blocks[0] && group.length === blocks.length
          ? whole
          : gzipMember(group),
      rawBytes: sumOf(group, (block) => block.rawBytes),
      firstRecord: nextRecord - records,
      records,
    };
  });
}
