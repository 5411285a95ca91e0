import { RecordFlag, type RecordBatch } from './batch.ts';
import { copyBytes, type ByteArena } from './byte-arena.ts';
import { splitRecords, type Encoding } from './encoder.ts';
import { appendJson } from './msgpack/to-json.ts';

const FIELDS_ALONE = RecordFlag.NoLog | RecordFlag.Fields;

function encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
  const { logStart, logEnd, flags } = batch;
  for (let index = from; index < to; index++) {
    // A sender's record without a line would otherwise ship as nothing.
    if ((flags[index]! & FIELDS_ALONE) === FIELDS_ALONE) appendJson(batch, batch.fieldsStart[index]!, out);
    out.reserve(logEnd[index]! - logStart[index]! + 2);
    let at = copyBytes(batch, logStart[index]!, logEnd[index]!, out, out.length);
    if ((flags[index]! & RecordFlag.CarriageReturn) !== 0) out.bytes[at++] = 0x0d;
    out.bytes[at++] = 0x0a;
    out.length = at;
  }
  return 0;
}

/** The application's bytes, one line per record. */
export const rawEncoding: Encoding = { name: 'raw', encoderFor: () => ({ encode }), split: splitRecords };
