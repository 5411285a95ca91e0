import type { RecordBatch } from './batch.ts';
import type { ByteArena } from './byte-arena.ts';
import type { SourceIdentity } from './identity.ts';

export interface Encoder {
  /** Appends records `from` up to `to`. Returns how many of them had invalid UTF-8 replaced. */
  encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number;
}

export interface Encoding {
  /** Stored with each chunk. */
  readonly name: string;
  /** Called once per source, so that whatever is constant for it is serialised once. */
  encoderFor(source: SourceIdentity): Encoder;
  /** Divides encoded bytes into their records. */
  readonly split: (encoded: Buffer) => Buffer[];
  /** For an encoding that is not lines of text: the same records as such. */
  readonly asLines?: (encoded: Buffer) => Buffer;
}

/** Divides encoded bytes into their records, each of which ends in a newline. */
export function splitRecords(encoded: Buffer): Buffer[] {
  const records: Buffer[] = [];
  for (let start = 0; start < encoded.length;) {
    const end = encoded.indexOf(0x0a, start) + 1 || encoded.length;
    records.push(encoded.subarray(start, end));
    start = end;
  }
  return records;
}
