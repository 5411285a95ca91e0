// A library would build an object for every record. This only says where each value lies.

export const Kind = {
  /** The bytes end before the value's own part does. */
  Incomplete: 0,
  Nil: 1,
  Boolean: 2,
  Integer: 3,
  Float: 4,
  Text: 5,
  Binary: 6,
  Extension: 7,
  Array: 8,
  Map: 9,
} as const;
export type Kind = (typeof Kind)[keyof typeof Kind];

export const MAX_NESTING = 100;

export class MsgpackError extends Error {}

/** For the markers from 0xc0: the kind, the width of its length field, and bytes that follow regardless. */
const MARKERS: readonly (readonly [Kind, number, number])[] = [
  [Kind.Nil, 0, 0],
  [Kind.Incomplete, 0, 0],
  [Kind.Boolean, 0, 0],
  [Kind.Boolean, 0, 0],
  ...[1, 2, 4].map((width) => [Kind.Binary, width, 0] as const),
  ...[1, 2, 4].map((width) => [Kind.Extension, width, 1] as const),
  ...[4, 8].map((bytes) => [Kind.Float, 0, bytes] as const),
  ...[1, 2, 4, 8, 1, 2, 4, 8].map((bytes) => [Kind.Integer, 0, bytes] as const),
  ...[1, 2, 4, 8, 16].map((bytes) => [Kind.Extension, 0, bytes + 1] as const),
  ...[1, 2, 4].map((width) => [Kind.Text, width, 0] as const),
  ...[2, 4].map((width) => [Kind.Array, width, 0] as const),
  ...[2, 4].map((width) => [Kind.Map, width, 0] as const),
];
const [KINDS, LENGTH_WIDTHS, FIXED_BYTES] = [0, 1, 2].map((column) =>
  Uint8Array.from(MARKERS, (marker) => marker[column]!),
) as [Uint8Array, Uint8Array, Uint8Array];
const NEVER_USED = 0xc1;

/** Walks MessagePack one value at a time. An array or a map is followed by its items. */
export class MsgpackReader {
  bytes: Buffer = Buffer.alloc(0);
  at = 0;
  end = 0;
  /** The first byte of the last value. */
  marker = 0;
  /** Its content lies from here to `at`. An extension's starts with its type. */
  start = 0;
  /** The items of an array, the pairs of a map, or the bytes that an incomplete value is known to lack. */
  count = 0;

  reset(bytes: Buffer, start = 0, end = bytes.length): this {
    this.bytes = bytes;
    this.at = start;
    this.end = end;
    return this;
  }

  /** Moves past one value's own bytes, unless they are incomplete. */
  nextIfComplete(): Kind {
    const { at } = this;
    if (at >= this.end) return this.advance(Kind.Incomplete, at, 1);
    const marker = (this.marker = this.bytes[at]!);
    if (marker < 0x80 || marker >= 0xe0) return this.advance(Kind.Integer, at + 1, 0);
    if (marker >= 0xc0) return this.nextWithLength(marker);
    if (marker >= 0xa0) return this.advance(Kind.Text, at + 1, marker & 0x1f);
    this.count = marker & 0x0f;
    return this.advance(marker < 0x90 ? Kind.Map : Kind.Array, at + 1, 0);
  }

  next(): Kind {
    const kind = this.nextIfComplete();
    if (kind === Kind.Incomplete) throw new MsgpackError('a value is cut short');
    return kind;
  }

  /** Moves past a whole value. */
  skip(depth = 0): void {
    this.skipItems(this.next(), depth);
  }

  /** Moves past the items, if any, of the value that `next` has just returned. */
  skipItems(kind: Kind, depth = 0): void {
    if (kind < Kind.Array) return;
    if (depth >= MAX_NESTING) throw new MsgpackError(`values are nested more than ${MAX_NESTING} deep`);
    for (let items = kind === Kind.Map ? this.count * 2 : this.count; items > 0; items--)
      this.skip(depth + 1);
  }

  /** The last value, which was an integer or a float. Only 64-bit integers are bigints. */
  number(): number | bigint {
    const { marker, bytes, start, at } = this;
    if (marker < 0xc0 || marker >= 0xe0) return (marker << 24) >> 24;
    if (marker === 0xca) return bytes.readFloatBE(start);
    if (marker === 0xcb) return bytes.readDoubleBE(start);
    if (marker === 0xcf) return bytes.readBigUInt64BE(start);
    if (marker === 0xd3) return bytes.readBigInt64BE(start);
    return marker < 0xd0 ? bytes.readUIntBE(start, at - start) : bytes.readIntBE(start, at - start);
  }

  /** Whether the last value's content is these bytes. */
  holds(expected: Buffer): boolean {
    const { bytes, start } = this;
    if (this.at - start !== expected.length) return false;
    for (let index = 0; index < expected.length; index++)
      if (bytes[start + index] !== expected[index]) return false;
    return true;
  }

  private nextWithLength(marker: number): Kind {
    if (marker === NEVER_USED) throw new MsgpackError('it is not MessagePack');
    const kind = KINDS[marker - 0xc0] as Kind;
    const start = this.at + 1 + LENGTH_WIDTHS[marker - 0xc0]!;
    if (start > this.end) return this.advance(Kind.Incomplete, start, 0);
    let length = 0;
    for (let index = this.at + 1; index < start; index++) length = length * 256 + this.bytes[index]!;
    if (kind < Kind.Array) return this.advance(kind, start, length + FIXED_BYTES[marker - 0xc0]!);
    this.count = length;
    return this.advance(kind, start, 0);
  }

  private advance(kind: Kind, start: number, contentBytes: number): Kind {
    const end = start + contentBytes;
    if (end > this.end) {
      this.count = end - this.end;
      return Kind.Incomplete;
    }
    this.start = start;
    this.at = end;
    return kind;
  }
}
