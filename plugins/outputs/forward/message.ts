import { createHash } from 'node:crypto';
import { gunzipSync } from 'node:zlib';
import type { Chunk, Piece } from 'tailrace/plugin';
import { packControl } from '../../shared/forward/handshake.ts';
import type { ForwardOutputOptions } from './options.ts';
import type { Message } from './server-connection.ts';

const ARRAY_OF_THREE = Buffer.of(0x93);
const BINARY_32 = 0xc6;

/** `[tag, entries, options]`, in parts, so that the entries are not copied. */
export function packedForwardMessage(chunk: Chunk, piece: Piece, options: ForwardOutputOptions): Message {
  const { tag, ...source } = chunk.source;
  const entries = options.compression === 'gzip' ? piece.gzip : gunzipSync(piece.gzip);
  const entriesHeader = Buffer.alloc(5, BINARY_32);
  entriesHeader.writeUInt32BE(entries.length, 1);
  const records = piece.firstRecord + piece.records;
  // Shaped like Fluentd's own: 16 bytes in base64.
  const ackToken = options.ack
    ? createHash('sha256').update(`${chunk.id} ${records}`).digest().toString('base64', 0, 16)
    : undefined;
  const messageOptions = {
    size: piece.records,
    ...(ackToken && { chunk: ackToken }),
    ...(options.compression === 'gzip' && { compressed: 'gzip' }),
    // Other receivers pass this over. Ours keys objects by the source, and knows a resend by the rest.
    tailrace: { source, id: chunk.id, records },
  };
  return {
    ackToken,
    parts: [
      Buffer.concat([ARRAY_OF_THREE, packControl(tag), entriesHeader]),
      entries,
      packControl(messageOptions),
    ],
  };
}
