// One token per Huffman symbol, so that counting and writing them are loops without branches.
// The low bits index a table of codes; a distance keeps its extra bits above them.
//
//   0-255 a literal byte     256-511 a match length, less 3     512-541 a distance symbol

export const LENGTH_TOKENS = 256;
export const DISTANCE_TOKENS = 512;
export const TOKEN_INDEX_BITS = 10;
export const TOKEN_INDEX_MASK = (1 << TOKEN_INDEX_BITS) - 1;
export const SHORTEST_LENGTH = 3;

/** RFC 1951, 3.2.5: after the first four, each pair of distance symbols has one more extra bit. */
export function distanceToken(distance: number): number {
  const extraBits = 30 - Math.clz32((distance - 1) | 2);
  const symbol = (extraBits << 1) + ((distance - 1) >> extraBits);
  return (DISTANCE_TOKENS + symbol) | (((distance - 1) & ((1 << extraBits) - 1)) << TOKEN_INDEX_BITS);
}

export function distanceExtraBits(symbol: number): number {
  return Math.max(0, (symbol >> 1) - 1);
}

/** The same for lengths, in groups of four. The longest length has a symbol of its own. */
export function lengthCode(length: number): { symbol: number; extraBits: number; extra: number } {
  if (length === 258) return { symbol: 285, extraBits: 0, extra: 0 };
  const offset = length - SHORTEST_LENGTH;
  const extraBits = 29 - Math.clz32(offset | 4);
  return {
    symbol: 257 + (extraBits << 2) + (offset >> extraBits),
    extraBits,
    extra: offset & ((1 << extraBits) - 1),
  };
}
