import { gunzipSync } from 'node:zlib';
import { errorCode, errorMessage, noteDiscarded, RecordBatch } from 'tailrace/plugin';
import { EntryDecoder } from './entries.ts';
import type { Envelope } from './envelope.ts';
import { Rejection } from './rejection.ts';

const USUAL_BATCH_BYTES = 8 * 1024 * 1024;
const MIN_INFLATE_STEP_BYTES = 16 * 1024;
const GZIP_SIZE_FIELD_BYTES = 4;

// Decoding is synchronous and the engine copies what it keeps, so all connections can share one batch.
const batch = new RecordBatch(USUAL_BATCH_BYTES);

function inflate(gzip: Buffer, maxBytes: number): Buffer {
  // The trailer's size is only a hint, for one allocation instead of many: it covers just the last member.
  const hintBytes =
    gzip.length >= GZIP_SIZE_FIELD_BYTES ? gzip.readUInt32LE(gzip.length - GZIP_SIZE_FIELD_BYTES) : 0;
  const chunkSize = Math.max(MIN_INFLATE_STEP_BYTES, Math.min(hintBytes + 1, USUAL_BATCH_BYTES));
  try {
    return gunzipSync(gzip, { chunkSize, maxOutputLength: maxBytes });
  } catch (error) {
    if (errorCode(error) !== 'ERR_BUFFER_TOO_LARGE')
      throw new Rejection('malformed', `its gzip is damaged: ${errorMessage(error)}`);
    throw new Rejection(
      'too_large',
      `a message inflates to more than ${maxBytes} bytes; see max_inflated_size`,
    );
  }
}

/** All of a message's records, or an error and none of them. The batch is reused by the next call. */
export function decodePayload(
  { payload, compression, single, source }: Envelope,
  maxInflatedBytes: number,
): RecordBatch {
  if (compression !== 'text' && compression !== 'gzip') {
    throw new Rejection('malformed', 'its compression is not gzip, the only kind that is read');
  }
  batch.clear();
  batch.mayHoldNewlines = true;
  batch.append(compression === 'gzip' && payload.length > 0 ? inflate(payload, maxInflatedBytes) : payload);
  noteDiscarded(batch.length + payload.length);
  new EntryDecoder(batch, source).decode(single);
  return batch;
}
