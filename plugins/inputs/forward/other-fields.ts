import { copyBytes, type MsgpackReader, type RecordBatch } from 'tailrace/plugin';
import { Rejection } from './rejection.ts';

const MAX_FIELDS_PER_RECORD = 100_000;
const MAP_32 = 0xdf;
const MAP_32_HEADER_BYTES = 5;

/** What becomes of a pair that has no place of its own in a record. */
export type Treatment = 'keep' | 'drop' | 'keep-this-time';

/**
 * Gathers each record's other fields into a map. A sender's records mostly repeat the same metadata,
 * which is then neither parsed nor copied again, and which encoders know by its unchanged place.
 */
export class OtherFields {
  /** The last map, in the batch. */
  start = 0;
  end = 0;
  keptPairs = 0;

  private readonly batch: RecordBatch;
  /** This record's pairs so far, and after them those that earlier records had in the next places. */
  private readonly pairs: { start: number; end: number; treatment: Treatment }[] = [];
  private count = 0;
  /** How many of the pairs the last map stands for; -1 once one of them has changed. */
  private countInMap = -1;

  constructor(batch: RecordBatch) {
    this.batch = batch;
  }

  /** Moves past the next pair if an earlier record had the same one in this place. */
  skipRepeated(reader: MsgpackReader): boolean {
    const pair = this.pairs[this.count];
    if (!pair || pair.treatment === 'keep-this-time') return false;
    const length = pair.end - pair.start;
    if (reader.at + length > reader.end || !this.batch.repeats(pair.start, reader.at, length)) return false;
    reader.at += length;
    this.count++;
    return true;
  }

  add(start: number, end: number, treatment: Treatment): void {
    if (this.count >= MAX_FIELDS_PER_RECORD) {
      throw new Rejection('too_large', `a record has more than ${MAX_FIELDS_PER_RECORD} fields`);
    }
    const pair = (this.pairs[this.count++] ??= { start, end, treatment });
    pair.start = start;
    pair.end = end;
    pair.treatment = treatment;
    this.countInMap = -1;
  }

  endRecord(): void {
    const { batch, count } = this;
    this.count = 0;
    if (count === this.countInMap) return;
    this.countInMap = count;
    this.keptPairs = 0;
    batch.reserve(MAP_32_HEADER_BYTES);
    this.start = batch.length;
    batch.length += MAP_32_HEADER_BYTES;
    for (let index = 0; index < count; index++) {
      const { start, end, treatment } = this.pairs[index]!;
      if (treatment === 'drop') continue;
      batch.reserve(end - start);
      batch.length = copyBytes(batch, start, end, batch, batch.length);
      this.keptPairs++;
    }
    batch.view.setUint8(this.start, MAP_32);
    batch.view.setUint32(this.start + 1, this.keptPairs);
    this.end = batch.length;
  }
}
