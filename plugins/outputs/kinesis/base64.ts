/** Below this, a loop beats the runtime's encoder, whose strings would also keep the garbage collector busy. */
const NATIVE_BYTES = 2048;
/** A multiple of three, so that parts need no padding. V8 would map fresh memory for a longer string. */
const NATIVE_PART_BYTES = 24 * 1024;

const DIGITS = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/');
const PADDING = 0x3d;
/** The two digits for each twelve bits. */
const PAIRS = Uint16Array.from(
  { length: 4096 },
  (_, bits) => (DIGITS[bits >>> 6]! << 8) | DIGITS[bits & 63]!,
);

/** Cheaper than a view, which would be made for every line. */
export interface ByteRange {
  readonly memory: Buffer;
  readonly start: number;
  readonly end: number;
}

function digitsOf(bits: number): number {
  return (PAIRS[bits >>> 12]! << 16) | PAIRS[bits & 0xfff]!;
}

/** `view` covers `target`. Returns the offset after the last digit. */
export function writeBase64(
  { memory, start, end }: ByteRange,
  target: Buffer,
  view: DataView,
  offset: number,
): number {
  let at = offset;
  let from = start;
  if (end - start >= NATIVE_BYTES) {
    for (; from < end; from += NATIVE_PART_BYTES) {
      at += target.write(
        memory.toString('base64', from, Math.min(end, from + NATIVE_PART_BYTES)),
        at,
        'latin1',
      );
    }
    return at;
  }
  for (; from + 3 <= end; from += 3, at += 4) {
    view.setInt32(at, digitsOf((memory[from]! << 16) | (memory[from + 1]! << 8) | memory[from + 2]!));
  }
  if (from === end) return at;
  const twoLeft = from + 2 === end;
  view.setInt32(at, digitsOf((memory[from]! << 16) | (twoLeft ? memory[from + 1]! << 8 : 0)));
  if (!twoLeft) target[at + 2] = PADDING;
  target[at + 3] = PADDING;
  return at + 4;
}
