import { crc32 } from 'node:zlib';

// Buffer and position files are sequences of frames. All numbers are little-endian uint32.
//
//   0 magic "TRF" and version   4 head CRC-32   8 meta length   12 body length   16 body CRC-32
//  20 meta (JSON)              20 + meta length: body
//
// The head CRC covers everything from offset 8 to the end of the meta. It is seeded with a name for the
// file, so neither another file's frames nor a logged imitation of one can pass for this file's.

export const FORMAT_VERSION = 1;
const MAGIC = Buffer.from([0x54, 0x52, 0x46, FORMAT_VERSION]);
const HEADER_BYTES = 20;

export interface Frame<Meta> {
  readonly meta: Meta;
  readonly body: Buffer;
  readonly start: number;
  readonly end: number;
}

export function encodeFrame(seed: string, meta: unknown, bodyParts: readonly Buffer[] = []): Buffer {
  const metaBytes = Buffer.from(JSON.stringify(meta));
  const frame = Buffer.concat([MAGIC, Buffer.alloc(HEADER_BYTES - MAGIC.length), metaBytes, ...bodyParts]);
  const bodyStart = HEADER_BYTES + metaBytes.length;
  frame.writeUInt32LE(metaBytes.length, 8);
  frame.writeUInt32LE(frame.length - bodyStart, 12);
  frame.writeUInt32LE(crc32(frame.subarray(bodyStart)), 16);
  frame.writeUInt32LE(crc32(frame.subarray(8, bodyStart), crc32(seed)), 4);
  return frame;
}

/** The frame at `start` if its head verifies. Its body is unchecked and may be cut short. */
export function readFrameHead<Meta>(seed: string, bytes: Buffer, start = 0): Frame<Meta> | undefined {
  if (start + HEADER_BYTES > bytes.length || MAGIC.compare(bytes, start, start + 4) !== 0) return undefined;
  const bodyStart = start + HEADER_BYTES + bytes.readUInt32LE(start + 8);
  if (bodyStart > bytes.length) return undefined;
  if (crc32(bytes.subarray(start + 8, bodyStart), crc32(seed)) !== bytes.readUInt32LE(start + 4)) {
    return undefined;
  }
  const end = bodyStart + bytes.readUInt32LE(start + 12);
  const meta = JSON.parse(bytes.toString('utf8', start + HEADER_BYTES, bodyStart)) as Meta;
  return { meta, body: bytes.subarray(bodyStart, end), start, end };
}

/** Every frame that verifies, including those that follow damage. */
export function readFrames<Meta>(seed: string, bytes: Buffer): Frame<Meta>[] {
  const frames: Frame<Meta>[] = [];
  for (let start = 0; start >= 0 && start < bytes.length;) {
    const frame = readFrameHead<Meta>(seed, bytes, start);
    if (frame && frame.end <= bytes.length && crc32(frame.body) === bytes.readUInt32LE(start + 16)) {
      frames.push(frame);
      start = frame.end;
    } else {
      start = bytes.indexOf(MAGIC, start + 1);
    }
  }
  return frames;
}

/** The frames before the first damage. */
export function unbrokenPrefix<Meta>(frames: readonly Frame<Meta>[]): Frame<Meta>[] {
  const firstBreak = frames.findIndex((frame, index) => frame.start !== (frames[index - 1]?.end ?? 0));
  return frames.slice(0, firstBreak < 0 ? undefined : firstBreak);
}
