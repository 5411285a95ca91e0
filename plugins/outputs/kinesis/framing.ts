import { constants, gunzipSync } from 'node:zlib';
import type { Chunk, PackedEntry } from 'tailrace/plugin';
import type { ByteRange } from './base64.ts';
import { aggregate, aggregatedLineBytes, emptyAggregateBytes } from './kpl.ts';
import type { KinesisOptions } from './options.ts';
import type { PartitionKeys } from './partition-keys.ts';

/** A shard takes 1 MB a second, so records near the limit would load shards in bursts that get throttled. */
export const BATCH_BYTES = 256 * 1024;
/** A chunk is inflated this much at a time, as requests have room. */
const INFLATE_BYTES = 1024 * 1024;

/** A future Kinesis record. */
export interface KinesisEntry extends PackedEntry, ByteRange {
  readonly keys: PartitionKeys;
}

export interface Framing {
  /** Whether a record holds many lines. */
  readonly batches: boolean;
  /** Only an entry of a single line can exceed `maxRecordBytes`. */
  entries(chunk: Chunk, keys: PartitionKeys, maxRecordBytes: number): Iterable<KinesisEntry>;
  /** The record's data, valid until the next call. */
  data(entry: KinesisEntry, key: string): ByteRange;
}

function* inflate(chunk: Chunk): Generator<Buffer> {
  for (const { gzip, rawBytes } of chunk.split({ rawBytes: INFLATE_BYTES })) {
    // Room for all of it, so that zlib does not gather parts and join them.
    yield gunzipSync(gzip, { chunkSize: Math.max(rawBytes + 1, constants.Z_MIN_CHUNK) });
  }
}

function lineEnd(memory: Buffer, start: number): number {
  return memory.indexOf(0x0a, start) + 1 || memory.length;
}

const gzipFraming: Framing = {
  batches: true,
  *entries(chunk, keys, maxRecordBytes) {
    const gzipBytes = Math.min(BATCH_BYTES, maxRecordBytes - keys.bytes);
    for (const { gzip, firstRecord, records } of chunk.split({ gzipBytes })) {
      const end = gzip.length;
      yield { firstRecord, records, bytes: end + keys.bytes, keys, memory: gzip, start: 0, end };
    }
  },
  data: (entry) => entry,
};

const lineFraming: Framing = {
  batches: false,
  *entries(chunk, keys) {
    let firstRecord = 0;
    for (const memory of inflate(chunk)) {
      for (let start = 0; start < memory.length; firstRecord++) {
        const end = lineEnd(memory, start);
        yield { firstRecord, records: 1, bytes: end - start + keys.bytes, keys, memory, start, end };
        start = end;
      }
    }
  },
  data: (entry) => entry,
};

const kplFraming: Framing = {
  batches: true,
  *entries(chunk, keys, maxRecordBytes) {
    const limitBytes = Math.min(BATCH_BYTES, maxRecordBytes);
    let firstRecord = 0;
    for (const memory of inflate(chunk)) {
      for (let start = 0; start < memory.length;) {
        let bytes = keys.bytes + emptyAggregateBytes(keys.bytes);
        let records = 0;
        let end = start;
        for (; end < memory.length; records++) {
          const nextEnd = lineEnd(memory, end);
          const addedBytes = aggregatedLineBytes(nextEnd - end);
          if (records > 0 && bytes + addedBytes > limitBytes) break;
          bytes += addedBytes;
          end = nextEnd;
        }
        yield { firstRecord, records, bytes, keys, memory, start, end };
        firstRecord += records;
        start = end;
      }
    }
  },
  // An aggregate holds its key, which can change at each try, so it is built only when it is sent.
  data({ memory, start, end, bytes, keys }, key) {
    const aggregated = aggregate(memory.subarray(start, end), key, bytes - keys.bytes);
    return { memory: aggregated, start: 0, end: aggregated.length };
  },
};

export const FRAMINGS: Record<KinesisOptions['framing'], Framing> = {
  gzip: gzipFraming,
  line: lineFraming,
  kpl: kplFraming,
};
