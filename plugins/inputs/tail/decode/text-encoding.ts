export const TEXT_ENCODINGS = ['utf-8', 'utf-16le', 'utf-16be', 'windows-1252'] as const;
export type TextEncoding = (typeof TEXT_ENCODINGS)[number];

const BYTE_ORDER_MARKS: [TextEncoding, Buffer][] = [
  ['utf-8', Buffer.of(0xef, 0xbb, 0xbf)],
  ['utf-16le', Buffer.of(0xff, 0xfe)],
  ['utf-16be', Buffer.of(0xfe, 0xff)],
];

function unitBytes(encoding: TextEncoding): number {
  return encoding.startsWith('utf-16') ? 2 : 1;
}

function readUnit(bytes: Buffer, at: number, encoding: TextEncoding): number {
  return encoding === 'utf-16le' ? bytes.readUInt16LE(at) : bytes.readUInt16BE(at);
}

/** Throws when the mark contradicts the encoding, since every line would then be garbage. */
export function byteOrderMarkLength(fileStart: Buffer, encoding: TextEncoding): number {
  const [marked, mark] =
    BYTE_ORDER_MARKS.find(([, bytes]) => bytes.equals(fileStart.subarray(0, bytes.length))) ?? [];
  if (marked && marked !== encoding) {
    throw new Error(`it is ${marked.toUpperCase()} text; set "encoding: ${marked}" on a tail input for it`);
  }
  return mark?.length ?? 0;
}

export function leadingNulLength(bytes: Buffer, encoding: TextEncoding): number {
  let length = 0;
  while (length < bytes.length && bytes[length] === 0) length++;
  return length - (length % unitBytes(encoding));
}

export function wholeLinesLength(bytes: Buffer, encoding: TextEncoding): number {
  if (unitBytes(encoding) === 1) return bytes.lastIndexOf(0x0a) + 1;
  let end = bytes.length & ~1;
  while (end > 0 && readUnit(bytes, end - 2, encoding) !== 0x0a) end -= 2;
  return end;
}

/** UTF-8 may be cut anywhere, since it is joined as bytes; UTF-16 is converted first. */
export function convertibleLength(bytes: Buffer, encoding: TextEncoding): number {
  if (unitBytes(encoding) === 1) return bytes.length;
  const end = bytes.length & ~1;
  const endsInHighSurrogate = end > 0 && readUnit(bytes, end - 2, encoding) >> 10 === 0xd800 >> 10;
  return endsInHighSurrogate ? end - 2 : end;
}
