import { randomBytes } from 'node:crypto';
import type { SourceIdentity } from '../records/identity.ts';
import type { Positions } from '../storage/checkpoint.ts';
import { encodeFrame, type Frame } from '../storage/frame.ts';
import type { Block, BlockSummary } from './block.ts';

/** Every frame describes itself, so damage to one costs no other. */
export interface ChunkFrameMeta {
  readonly source: SourceIdentity;
  readonly encoding: string;
  readonly blocks: readonly (BlockSummary & { readonly deflatedBytes: number })[];
  /** Where the inputs stood after this frame's last record. */
  readonly positions: Positions;
}

export type ChunkFrame = Frame<ChunkFrameMeta>;

export interface ChunkSummary {
  readonly id: string;
  records: number;
  rawBytes: number;
}

export function encodeChunkFrame(
  id: string,
  content: Omit<ChunkFrameMeta, 'blocks'>,
  blocks: readonly Block[],
): Buffer {
  const meta: ChunkFrameMeta = {
    ...content,
    blocks: blocks.map(({ deflated, ...summary }) => ({ ...summary, deflatedBytes: deflated.length })),
  };
  return encodeFrame(
    id,
    meta,
    blocks.map((block) => block.deflated),
  );
}

export function blocksOf(frames: readonly ChunkFrame[]): Block[] {
  return frames.flatMap(({ meta, body }) => {
    let offset = 0;
    return meta.blocks.map(({ deflatedBytes, ...summary }) => ({
      ...summary,
      deflated: body.subarray(offset, (offset += deflatedBytes)),
    }));
  });
}

export function summarise(id: string, blocks: readonly BlockSummary[]): ChunkSummary {
  const summary = { id, records: 0, rawBytes: 0 };
  for (const block of blocks) {
    summary.records += block.records;
    summary.rawBytes += block.rawBytes;
  }
  return summary;
}

const SEQUENCE_DIGITS = 14;
/** Tells this process's chunks from those of every other agent, and of itself before a restart. */
const RUN_ID = randomBytes(8).toString('hex');

export function chunkId(sequence: number): string {
  return `${sequence.toString(16).padStart(SEQUENCE_DIGITS, '0')}-${RUN_ID}`;
}

export function sequenceOf(id: string): number {
  return Number.parseInt(id.slice(0, SEQUENCE_DIGITS), 16);
}

export function createdAtMs(id: string): number {
  return Math.floor(sequenceOf(id) / 1000);
}

export function openFileName(id: string): string {
  return `${id}.open`;
}

/** The totals are in the name, so sealing needs no free space and a shortened file shows what it lost. */
export function sealedFileName({ id, records, rawBytes }: ChunkSummary): string {
  return `${id}.${records}.${rawBytes}.chunk`;
}

export function parseFileName(name: string): (ChunkSummary & { sealed: boolean }) | undefined {
  const match = /^([0-9a-f]{14}-[0-9a-z-]+)\.(?:open|(\d+)\.(\d+)\.chunk)$/.exec(name);
  if (!match) return undefined;
  const [, id, records, rawBytes] = match;
  return { id: id!, records: Number(records ?? 0), rawBytes: Number(rawBytes ?? 0), sealed: !!records };
}
