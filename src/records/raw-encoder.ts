import { RecordFlag, type RecordBatch } from './batch.ts';
import type { ByteArena } from './byte-arena.ts';
import type { Encoding } from './encoder.ts';

/** Below this, copying by words beats a call into the runtime. */
const NATIVE_COPY_BYTES = 768;

function encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
  const { bytes, view, logStart, logEnd, flags } = batch;
  // Room for each line and its CRLF is reserved at once, to keep checks out of the copy loop.
  let totalBytes = 0;
  for (let index = from; index < to; index++) totalBytes += logEnd[index]! - logStart[index]! + 2;
  out.reserve(totalBytes);
  const { bytes: target, view: targetView } = out;
  let at = out.length;
  for (let index = from; index < to; index++) {
    const start = logStart[index]!;
    const length = logEnd[index]! - start;
    if (length >= NATIVE_COPY_BYTES) {
      bytes.copy(target, at, start, start + length);
    } else {
      for (let done = 0; done < length; done += 16) {
        targetView.setInt32(at + done, view.getInt32(start + done, true), true);
        targetView.setInt32(at + done + 4, view.getInt32(start + done + 4, true), true);
        targetView.setInt32(at + done + 8, view.getInt32(start + done + 8, true), true);
        targetView.setInt32(at + done + 12, view.getInt32(start + done + 12, true), true);
      }
    }
    at += length;
    if ((flags[index]! & RecordFlag.CarriageReturn) !== 0) target[at++] = 0x0d;
    target[at++] = 0x0a;
  }
  out.length = at;
  return 0;
}

/** The application's bytes, one line per record. */
export const rawEncoding: Encoding = { name: 'raw', encoderFor: () => ({ encode }) };
