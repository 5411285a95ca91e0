import { constants, crc32, inflateRawSync } from 'node:zlib';
import { deflateLog } from '../compression/deflate.ts';

export interface BlockSummary {
  /** Hours since the Unix epoch, shared by all the block's records. */
  readonly hour: number;
  readonly records: number;
  readonly rawBytes: number;
  readonly rawCrc: number;
}

/** Encoded records, deflated on their own and ended with a sync flush, so that blocks can be concatenated. */
export interface Block extends BlockSummary {
  readonly deflated: Buffer;
}

export function deflateBlock(raw: Buffer, hour: number, records: number): Block {
  const deflated = Buffer.from(deflateLog(raw));
  return { hour, records, rawBytes: raw.length, rawCrc: crc32(raw), deflated };
}

export function inflateBlock(block: Block): Buffer {
  return inflateRawSync(block.deflated, { finishFlush: constants.Z_SYNC_FLUSH });
}

export function sumOf<Item>(items: readonly Item[], amount: (item: Item) => number): number {
  return items.reduce((sum, item) => sum + amount(item), 0);
}
