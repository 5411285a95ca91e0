/** The longest escape, `\u0000`. */
export const MAX_ESCAPE_BYTES = 6;

const ESCAPES: readonly Buffer[] = Array.from({ length: 256 }, (_, byte) =>
  byte < 0x80 ? Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)) : Buffer.of(byte),
);

// Log lines are often JSON, with a quote every few bytes, and a branch per quote is mispredicted.
// These tables give the escaped form of any two bytes without one: four times as fast as a byte loop.
// A length of 0 marks the rare pair whose escaped form does not fit in a word.
const PAIR_WORD = new Int32Array(65536);
const PAIR_LENGTH = new Uint8Array(65536);
{
  const words = ESCAPES.map((escape) => escape[0]! | ((escape[1] ?? 0) << 8));
  const lengths = ESCAPES.map((escape) => escape.length);
  for (let pair = 0; pair < 65536; pair++) {
    const firstLength = lengths[pair & 0xff]!;
    const length = firstLength + lengths[pair >> 8]!;
    if (length > 4) continue;
    PAIR_WORD[pair] = words[pair & 0xff]! | (words[pair >> 8]! << (firstLength * 8));
    PAIR_LENGTH[pair] = length;
  }
}

function escapeByte(byte: number, target: DataView, at: number): number {
  const escape = ESCAPES[byte]!;
  for (let index = 0; index < escape.length; index++) target.setUint8(at + index, escape[index]!);
  return at + escape.length;
}

/**
 * Writes bytes as the inside of a JSON string and returns the offset after them.
 * Bytes above ASCII are copied, whether or not they are valid UTF-8.
 */
export function escapeJson(
  source: DataView,
  start: number,
  end: number,
  target: DataView,
  at: number,
): number {
  let from = start;
  while (from < end) {
    // `| 0` spares V8 its overflow checks.
    while (((from + 8) | 0) <= end) {
      const low = source.getInt32(from, true);
      const high = source.getInt32((from + 4) | 0, true);
      const length0 = PAIR_LENGTH[low & 0xffff]!;
      const length1 = PAIR_LENGTH[low >>> 16]!;
      const length2 = PAIR_LENGTH[high & 0xffff]!;
      const length3 = PAIR_LENGTH[high >>> 16]!;
      if (length0 === 0 || length1 === 0 || length2 === 0 || length3 === 0) break;
      target.setInt32(at, PAIR_WORD[low & 0xffff]!, true);
      at = (at + length0) | 0;
      target.setInt32(at, PAIR_WORD[low >>> 16]!, true);
      at = (at + length1) | 0;
      target.setInt32(at, PAIR_WORD[high & 0xffff]!, true);
      at = (at + length2) | 0;
      target.setInt32(at, PAIR_WORD[high >>> 16]!, true);
      at = (at + length3) | 0;
      from = (from + 8) | 0;
    }
    for (const stop = Math.min(end, from + 8); from < stop; from++) {
      // Paired with a space, a byte's own escape is the word's first bytes.
      const pair = source.getUint8(from) | 0x2000;
      const length = PAIR_LENGTH[pair]!;
      if (length === 0) {
        at = escapeByte(pair & 0xff, target, at);
      } else {
        target.setInt32(at, PAIR_WORD[pair]!, true);
        at += length - 1;
      }
    }
  }
  return at;
}
