import type { RecordBatch } from '../records/batch.ts';
import { ByteArena } from '../records/byte-arena.ts';
import type { Encoder } from '../records/encoder.ts';
import { deflateBlock, type Block } from './block.ts';
import { StagingPool, type Stage } from './staging.ts';

/** Less than this waits in the staging pool. */
const MIN_BLOCK_BYTES = 128 * 1024;
/** A block ends at the record that takes its input past this. */
const MAX_RUN_BYTES = 1024 * 1024;
const RECORD_OVERHEAD_BYTES = 64;
const STAGING_BYTES = 6 * 1024 * 1024;

/** Memory that all builders of one pipeline share. */
export class BlockWorkspace {
  readonly pool = new StagingPool(STAGING_BYTES);
  /** Records are encoded after a gap of `MIN_BLOCK_BYTES`, into which staged bytes can be put back. */
  readonly scratch = new ByteArena(2 * 1024 * 1024);
}

interface Run {
  readonly from: number;
  readonly to: number;
  readonly hour: number;
}

/** Stretches of records of one hour and a bounded size, by hour, so that alternating hours make few blocks. */
function runsOf(batch: RecordBatch, byHour: boolean): Run[] {
  const { hour, count } = batch;
  const runs: Run[] = [];
  for (let from = 0, to = 0; from < count; from = to) {
    for (let bytes = 0; to < count && (!byHour || hour[to] === hour[from]) && bytes < MAX_RUN_BYTES; to++) {
      bytes += batch.contentBytes(to) + RECORD_OVERHEAD_BYTES;
    }
    runs.push({ from, to, hour: byHour ? hour[from]! : 0 });
  }
  return runs.sort((a, b) => a.hour - b.hour);
}

/** Turns one source's batches into blocks for one output. */
export class BlockBuilder {
  private readonly workspace: BlockWorkspace;
  private readonly encoder: Encoder;
  private readonly byHour: boolean;
  private readonly onInvalidText: (records: number) => void;
  private readonly stage: Stage;
  private stagedHour = 0;
  private stagedRecords = 0;

  constructor(
    workspace: BlockWorkspace,
    encoder: Encoder,
    byHour: boolean,
    events: { evict: () => void; invalidText: (records: number) => void },
  ) {
    this.workspace = workspace;
    this.encoder = encoder;
    this.byHour = byHour;
    this.onInvalidText = events.invalidText;
    this.stage = { pages: [], bytes: 0, evict: events.evict };
  }

  /** Either stages the whole batch and returns nothing, or returns blocks with every record so far. */
  add(batch: RecordBatch): Block[] {
    const { pool, scratch } = this.workspace;
    // Evictions use the scratch memory, so they must come before this batch is encoded into it.
    pool.makeRoom(MIN_BLOCK_BYTES);
    const blocks: Block[] = [];
    const runs = runsOf(batch, this.byHour);
    scratch.length = MIN_BLOCK_BYTES;
    runs.forEach(({ from, to, hour }, index) => {
      if (hour !== this.stagedHour) blocks.push(...this.drain());
      this.stagedHour = hour;
      const invalidRecords = this.encoder.encode(batch, from, to, scratch);
      if (invalidRecords > 0) this.onInvalidText(invalidRecords);
      this.stagedRecords += to - from;
      const next = runs[index + 1];
      const small = this.stage.bytes + scratch.length - MIN_BLOCK_BYTES < MIN_BLOCK_BYTES;
      if (small && next?.hour === hour) return;
      if (small && !next && blocks.length === 0)
        pool.add(this.stage, scratch.bytes, MIN_BLOCK_BYTES, scratch.length);
      else blocks.push(this.deflate(scratch.length));
      scratch.length = MIN_BLOCK_BYTES;
    });
    scratch.reset();
    return blocks;
  }

  drain(): Block[] {
    return this.stagedRecords === 0 ? [] : [this.deflate(MIN_BLOCK_BYTES)];
  }

  /** The size that the batch would have had, for counting a drop. */
  encodedBytes(batch: RecordBatch): number {
    const { scratch } = this.workspace;
    let bytes = 0;
    for (const { from, to } of runsOf(batch, false)) {
      scratch.reset();
      this.encoder.encode(batch, from, to, scratch);
      bytes += scratch.length;
    }
    return bytes;
  }

  private deflate(end: number): Block {
    const { pool, scratch } = this.workspace;
    const start = pool.drain(this.stage, scratch.bytes, MIN_BLOCK_BYTES);
    const block = deflateBlock(scratch.bytes.subarray(start, end), this.stagedHour, this.stagedRecords);
    this.stagedRecords = 0;
    return block;
  }
}
