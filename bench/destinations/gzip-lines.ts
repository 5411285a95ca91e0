import { gunzipSync } from 'node:zlib';

const NEWLINE = 0x0a;
const INFLATE_OPTIONS = { chunkSize: 256 * 1024 };

/** The lines of a gzip object, whose CRC is verified on the way. */
export function gunzipLines(body: Buffer): string[] {
  const lines = gunzipSync(body, INFLATE_OPTIONS).toString().split('\n');
  if (lines.pop() !== '') throw new Error('An object does not end with a newline');
  return lines;
}

export function countGzippedLines(body: Buffer): number {
  const bytes = gunzipSync(body, INFLATE_OPTIONS);
  let count = 0;
  for (let at = bytes.indexOf(NEWLINE); at !== -1; at = bytes.indexOf(NEWLINE, at + 1)) count++;
  return count;
}
