import type { ByteArena } from '../byte-arena.ts';
import type { MsgpackReader } from './reader.ts';

/** Its type, 0, then seconds and nanoseconds as big-endian uint32. */
const EVENT_TIME_BYTES = 9;
const LONGEST_TEXT = '2027-01-04T10:00:00.123456789Z'.length;
const ZERO = 0x30;

/** Whether the extension that the reader has just passed is the forward protocol's EventTime. */
export function isEventTime({ bytes, start, at }: MsgpackReader): boolean {
  return at - start === EVENT_TIME_BYTES && bytes[start] === 0 && bytes.readUInt32BE(start + 5) < 1e9;
}

const second = { value: -1, text: Buffer.alloc(20) };

/** Appends RFC 3339 text with three, six or nine decimals: the fewest that lose nothing. */
export function appendTime(out: ByteArena, seconds: number, nanoseconds: number): void {
  if (seconds !== second.value) second.text.write(new Date(seconds * 1000).toISOString(), 'latin1');
  second.value = seconds;
  out.reserve(LONGEST_TEXT);
  const { bytes } = out;
  let at = out.length;
  for (let index = 0; index < second.text.length; index++) bytes[at++] = second.text[index]!;
  for (let digit = 8, rest = nanoseconds | 0; digit >= 0; digit--, rest = (rest / 10) | 0) {
    bytes[at + digit] = ZERO + (rest % 10);
  }
  at += nanoseconds % 1e6 === 0 ? 3 : nanoseconds % 1000 === 0 ? 6 : 9;
  bytes[at] = 0x5a;
  out.length = at + 1;
}
