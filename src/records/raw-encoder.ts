import { RecordFlag, type RecordBatch } from './batch.ts';
import { copyBytes, type ByteArena } from './byte-arena.ts';
import { splitRecords, type Encoding } from './encoder.ts';
import { appendJson } from './msgpack/to-json.ts';

const FIELDS_ALONE = RecordFlag.NoLog | RecordFlag.Fields;

const NEWLINE = 0x0a;

/** One record must stay one line, or records could no longer be counted, cut apart or set aside. */
function appendAsOneLine(text: Buffer, out: ByteArena): void {
  const line = text.at(-1) === NEWLINE ? text.subarray(0, -1) : text;
  out.append(
    line.includes(NEWLINE) ? Buffer.from(line.toString('latin1').replaceAll('\n', '\\n'), 'latin1') : line,
  );
}

function encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
  const { logStart, logEnd, flags } = batch;
  let nextNewline = batch.mayHoldNewlines ? -1 : batch.length;
  for (let index = from; index < to; index++) {
    // A sender's record without a line would otherwise ship as nothing.
    if ((flags[index]! & FIELDS_ALONE) === FIELDS_ALONE) appendJson(batch, batch.fieldsStart[index]!, out);
    let start = logStart[index]!;
    const end = logEnd[index]!;
    if (nextNewline < start) nextNewline = (batch.bytes.indexOf(NEWLINE, start) + 1 || batch.length + 1) - 1;
    if (nextNewline < end) appendAsOneLine(batch.bytes.subarray(start, (start = end)), out);
    out.reserve(end - start + 2);
    let at = copyBytes(batch, start, end, out, out.length);
    if ((flags[index]! & RecordFlag.CarriageReturn) !== 0) out.bytes[at++] = 0x0d;
    out.bytes[at++] = NEWLINE;
    out.length = at;
  }
  return 0;
}

/** The application's bytes, one line per record. */
export const rawEncoding: Encoding = { name: 'raw', encoderFor: () => ({ encode }), split: splitRecords };
