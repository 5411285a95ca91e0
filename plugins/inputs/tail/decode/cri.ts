import { Stream, TimestampReader, type RecordBatch } from 'tailrace/plugin';
import type { Entry } from './entry.ts';

const SPACE = 0x20;
const COLON = 0x3a;
const FULL = 0x46;
const PARTIAL = 0x50;
const STD = Buffer.from(' std').readInt32LE();
const OUT = Buffer.from('out ').readInt32LE();
const ERR = Buffer.from('err ').readInt32LE();

const timestamps = new TimestampReader();

/** `<time> <stdout|stderr> <P|F> <bytes>`, as containerd and CRI-O write it. */
export function parseCri({ bytes, view }: RecordBatch, start: number, end: number, entry: Entry): boolean {
  const timeEnd = timestamps.read(bytes, view, start, end);
  if (timeEnd < 0 || timeEnd + 9 > end || view.getInt32(timeEnd, true) !== STD) return false;
  const stream = view.getInt32(timeEnd + 4, true);
  const tag = bytes[timeEnd + 8];
  if ((stream !== OUT && stream !== ERR) || (tag !== FULL && tag !== PARTIAL)) return false;
  let at = timeEnd + 9;
  // The CRI specification reserves further tags, separated by colons.
  if (bytes[at] === COLON) while (at < end && bytes[at] !== SPACE) at++;
  if (at < end && bytes[at++] !== SPACE) return false;
  entry.timeStart = start;
  entry.timeEnd = timeEnd;
  entry.hour = timestamps.hour;
  entry.logStart = at;
  entry.logEnd = end;
  entry.flags = stream === OUT ? Stream.Stdout : Stream.Stderr;
  entry.final = tag === FULL;
  return true;
}
