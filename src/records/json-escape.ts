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

const SPACES = 0x20202020;

/** Returns the offset after the escaped word, or -1 if one of its pairs does not fit the table. */
function escapeWord(word: number, target: DataView, at: number): number {
  const lowLength = PAIR_LENGTH[word & 0xffff]!;
  const highLength = PAIR_LENGTH[word >>> 16]!;
  if (lowLength === 0 || highLength === 0) return -1;
  // `| 0` spares V8 its overflow checks.
  const middle = (at + lowLength) | 0;
  target.setInt32(at, PAIR_WORD[word & 0xffff]!, true);
  target.setInt32(middle, PAIR_WORD[word >>> 16]!, true);
  return (middle + highLength) | 0;
}

/** For a word that holds a control character. */
function escapeBytes(word: number, target: DataView, at: number): number {
  for (let shift = 0; shift < 32; shift += 8) {
    const escape = ESCAPES[(word >>> shift) & 0xff]!;
    for (let index = 0; index < escape.length; index++) target.setUint8(at++, escape[index]!);
  }
  return at;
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
  offset: number,
): number {
  const wordsEnd = (end - ((end - start) & 3)) | 0;
  let at = offset | 0;
  let from = start | 0;
  while (from < wordsEnd) {
    // No call may be inside this loop, or V8 would reload both views for every word.
    for (let next = 0; from < wordsEnd; from = (from + 4) | 0, at = next) {
      next = escapeWord(source.getInt32(from, true), target, at);
      if (next < 0) break;
    }
    if (from === wordsEnd) break;
    at = escapeBytes(source.getInt32(from, true), target, at) | 0;
    from = (from + 4) | 0;
  }
  // The last word is filled up with spaces, which are then taken back.
  const lastBytes = (end - wordsEnd) | 0;
  const padding = -1 << (lastBytes << 3);
  const word = (source.getInt32(wordsEnd, true) & ~padding) | (SPACES & padding);
  const next = escapeWord(word, target, at);
  return ((next < 0 ? escapeBytes(word, target, at) : next) - 4 + lastBytes) | 0;
}
