import { Stream, TimestampReader, type RecordBatch } from 'tailrace/plugin';
import type { Entry } from './entry.ts';

const NEWLINE = 0x0a;
const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const LOWER_U = 0x75;
const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

const OPENING = wordsOf('{"log":"');
const AFTER_STDOUT_LOG = wordsOf('","stream":"stdout","time":"');
const AFTER_STDERR_LOG = wordsOf('","stream":"stderr","time":"');

/** What the byte after a backslash stands for; 0 where it is not a one-letter escape. */
const UNESCAPED = new Uint8Array(256);
for (const letter of '"\\/bfnrt')
  UNESCAPED[letter.charCodeAt(0)] = (JSON.parse(`"\\${letter}"`) as string).charCodeAt(0);

const HEX_VALUE = Int8Array.from({ length: 256 }, (_, byte) =>
  '0123456789abcdef'.indexOf(String.fromCharCode(byte).toLowerCase()),
);

const timestamps = new TimestampReader();

function wordsOf(text: string): Int32Array {
  return Int32Array.from({ length: text.length / 4 }, (_, index) => Buffer.from(text).readInt32LE(index * 4));
}

function hasWords(view: DataView, at: number, words: Int32Array): boolean {
  for (let index = 0; index < words.length; index++) {
    if (view.getInt32(at + index * 4, true) !== words[index]) return false;
  }
  return true;
}

// In JSON logs, escaped quotes come too often to branch on. For any two bytes this table holds what is left
// without backslashes (low 16 bits), its length (top bits), and how the pair must fit its neighbours.
const STARTS_WITH_QUOTE = 1 << 16;
const ENDS_WITH_BACKSLASH = 1 << 17;
/** Something other than an escaped quote: another escape, or the end of the string. */
const UNUSUAL = 1 << 18;
const LENGTH_SHIFT = 24;
const PAIRS = new Int32Array(65536);

/** Left until a Docker file is met, as most nodes have none. */
function fillPairs(): void {
  for (let pair = 0; pair < PAIRS.length; pair++) {
    const first = pair & 0xff;
    const second = pair >> 8;
    PAIRS[pair] =
      (first === BACKSLASH ? second : pair) |
      ((2 - Number(first === BACKSLASH) - Number(second === BACKSLASH)) << LENGTH_SHIFT) |
      (first === QUOTE ? STARTS_WITH_QUOTE : 0) |
      (second === BACKSLASH ? ENDS_WITH_BACKSLASH : 0) |
      ((first === BACKSLASH) === (second === QUOTE) ? 0 : UNUSUAL);
  }
}

/** Appends text for as long as its only escapes are quotes. Returns where it stopped, never inside an escape. */
function unescapeQuotes(batch: RecordBatch, start: number, end: number): number {
  const { view } = batch;
  let from = start | 0;
  let to = batch.length | 0;
  let previous = 0;
  for (; from < end; from = (from + 4) | 0) {
    const word = view.getInt32(from, true);
    const low = PAIRS[word & 0xffff]!;
    const high = PAIRS[word >>> 16]!;
    const misfits = ((previous >> 1) ^ low) | ((low >> 1) ^ high);
    if (((misfits & STARTS_WITH_QUOTE) | ((low | high) & UNUSUAL)) !== 0) break;
    view.setUint16(to, low, true);
    to = (to + (low >> LENGTH_SHIFT)) | 0;
    view.setUint16(to, high, true);
    to = (to + (high >> LENGTH_SHIFT)) | 0;
    previous = high;
  }
  batch.length = to;
  return from - ((previous & ENDS_WITH_BACKSLASH) >> 17);
}

/** Appends a JSON string's bytes to the batch. Returns the offset of its closing quote, or -1 if it is unusual. */
function unescapeString(batch: RecordBatch, from: number, end: number): number {
  const { bytes } = batch;
  if (PAIRS[1] === 0) fillPairs();
  while (from < end && bytes[from] !== QUOTE) {
    from = unescapeQuotes(batch, from, end);
    while (from < end && bytes[from] !== BACKSLASH && bytes[from] !== QUOTE)
      bytes[batch.length++] = bytes[from++]!;
    if (bytes[from] !== BACKSLASH) break;
    let code = UNESCAPED[bytes[from + 1]!]!;
    if (code === 0) {
      for (let digit = 2; digit < 6; digit++) code = (code << 4) | HEX_VALUE[bytes[from + digit]!]!;
      if (bytes[from + 1] !== LOWER_U || code < 0 || code >= 0x80) return -1;
      from += 4;
    }
    bytes[batch.length++] = code;
    from += 2;
  }
  return from < end ? from : -1;
}

/** Exactly what the Docker daemon writes when no attributes are configured. */
function parseUsualLayout(batch: RecordBatch, start: number, end: number, entry: Entry): boolean {
  if (!hasWords(batch.view, start, OPENING)) return false;
  batch.reserve(end - start);
  const { bytes, view } = batch;
  entry.logStart = batch.length;
  const quote = unescapeString(batch, start + OPENING.byteLength, end);
  entry.timeStart = quote + AFTER_STDOUT_LOG.byteLength;
  if (quote < 0 || entry.timeStart > end) return false;
  if (hasWords(view, quote, AFTER_STDOUT_LOG)) entry.flags = Stream.Stdout;
  else if (hasWords(view, quote, AFTER_STDERR_LOG)) entry.flags = Stream.Stderr;
  else return false;
  entry.timeEnd = timestamps.read(bytes, view, entry.timeStart, end);
  return entry.timeEnd === end - 2 && bytes[end - 2] === QUOTE && bytes[end - 1] === CLOSE_BRACE;
}

function parseAnyLayout(batch: RecordBatch, start: number, end: number, entry: Entry): boolean {
  let fields: Record<string, unknown>;
  try {
    fields = JSON.parse(batch.bytes.toString('utf8', start, end)) as Record<string, unknown>;
  } catch {
    return false;
  }
  const { log, stream, time, attrs: _attributes, ...others } = fields;
  if (typeof log !== 'string' || typeof time !== 'string' || (stream !== 'stdout' && stream !== 'stderr'))
    return false;
  // An application's own JSON can have these three fields too; its others must not be lost.
  if (Object.keys(others).length > 0) return false;
  entry.flags = stream === 'stdout' ? Stream.Stdout : Stream.Stderr;
  entry.timeStart = batch.appendText(time);
  entry.timeEnd = batch.length;
  entry.logStart = batch.appendText(log);
  return timestamps.read(batch.bytes, batch.view, entry.timeStart, entry.timeEnd) === entry.timeEnd;
}

/** Docker's json-file: one object per line, whose `log` lacks its newline if it is a piece. */
export function parseDocker(batch: RecordBatch, start: number, end: number, entry: Entry): boolean {
  if (batch.bytes[start] !== OPEN_BRACE) return false;
  if (!parseUsualLayout(batch, start, end, entry) && !parseAnyLayout(batch, start, end, entry)) return false;
  entry.hour = timestamps.hour;
  entry.final = batch.length > entry.logStart && batch.bytes[batch.length - 1] === NEWLINE;
  entry.logEnd = entry.final ? batch.length - 1 : batch.length;
  return true;
}
