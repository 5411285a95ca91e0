import type { ByteArena } from '../byte-arena.ts';
import { escapeJson, MAX_ESCAPE_BYTES } from '../json-escape.ts';
import { appendTime, isEventTime } from './event-time.ts';
import { Kind, MsgpackReader } from './reader.ts';

const TRUE = 0xc3;
const QUOTE = 0x22;
const RENAMED_PREFIX = 'record_';

const reader = new MsgpackReader();

function appendAscii(out: ByteArena, text: string): void {
  out.reserve(text.length);
  for (let index = 0; index < text.length; index++) out.bytes[out.length++] = text.charCodeAt(index);
}

function appendString(source: ByteArena, out: ByteArena, prefix = ''): void {
  out.reserve((reader.at - reader.start) * MAX_ESCAPE_BYTES + prefix.length + 2);
  out.bytes[out.length++] = QUOTE;
  if (prefix !== '') appendAscii(out, prefix);
  out.length = escapeJson(source.view, reader.start, reader.at, out.view, out.length);
  out.bytes[out.length++] = QUOTE;
}

function appendExtension({ bytes }: ByteArena, out: ByteArena): void {
  const { start, at } = reader;
  if (!isEventTime(reader)) {
    out.appendText(
      JSON.stringify({ ext: bytes.readInt8(start), base64: bytes.toString('base64', start + 1, at) }),
    );
    return;
  }
  appendAscii(out, '"');
  appendTime(out, bytes.readUInt32BE(start + 1), bytes.readUInt32BE(start + 5));
  appendAscii(out, '"');
}

function floatText(value: number): string {
  if (!Number.isFinite(value)) return `"${value}"`;
  // A whole float stays a float for stores that infer a field's type.
  return Number.isSafeInteger(value) ? `${value}.0` : String(value);
}

function appendKey(source: ByteArena, out: ByteArena, reservedKeys: readonly Buffer[]): void {
  const start = reader.at;
  const kind = reader.next();
  if (kind === Kind.Text || kind === Kind.Binary) {
    let prefix = '';
    for (const key of reservedKeys) if (reader.holds(key)) prefix = RENAMED_PREFIX;
    appendString(source, out, prefix);
  } else if (kind === Kind.Integer || kind === Kind.Float) {
    appendAscii(out, `"${reader.number()}"`);
  } else {
    // Spelling such a key as JSON inside a string would double its escapes at every level of nesting.
    reader.skipItems(kind);
    appendAscii(out, `"0x${source.bytes.toString('hex', start, reader.at)}"`);
  }
  appendAscii(out, ':');
}

function appendPairs(
  source: ByteArena,
  out: ByteArena,
  pairs: number,
  reservedKeys: readonly Buffer[],
): void {
  for (let index = 0; index < pairs; index++) {
    if (index > 0) appendAscii(out, ',');
    appendKey(source, out, reservedKeys);
    appendValue(source, out);
  }
}

const NO_KEYS: readonly Buffer[] = [];

function appendValue(source: ByteArena, out: ByteArena): void {
  const kind = reader.next();
  const { count } = reader;
  switch (kind) {
    case Kind.Text:
    case Kind.Binary:
      return appendString(source, out);
    case Kind.Integer:
      return appendAscii(out, String(reader.number()));
    case Kind.Float:
      return appendAscii(out, floatText(reader.number() as number));
    case Kind.Boolean:
      return appendAscii(out, String(reader.marker === TRUE));
    case Kind.Extension:
      return appendExtension(source, out);
    case Kind.Array:
      appendAscii(out, '[');
      for (let index = 0; index < count; index++) {
        if (index > 0) appendAscii(out, ',');
        appendValue(source, out);
      }
      return appendAscii(out, ']');
    case Kind.Map:
      appendAscii(out, '{');
      appendPairs(source, out, count, NO_KEYS);
      return appendAscii(out, '}');
    default:
      return appendAscii(out, 'null');
  }
}

/**
 * Appends the value at `start` as JSON, with every digit of its integers, and returns the offset after it.
 * It must have passed `MsgpackReader.skip`. Strings are not checked for valid UTF-8.
 */
export function appendJson(source: ByteArena, start: number, out: ByteArena): number {
  reader.reset(source.bytes, start, source.length);
  appendValue(source, out);
  return reader.at;
}

/** The same for a map's pairs alone, after a comma. A key that the object already has gets a prefix. */
export function appendJsonFields(
  source: ByteArena,
  start: number,
  out: ByteArena,
  reservedKeys: readonly Buffer[],
): void {
  reader.reset(source.bytes, start, source.length).next();
  if (reader.count > 0) appendAscii(out, ',');
  appendPairs(source, out, reader.count, reservedKeys);
}
