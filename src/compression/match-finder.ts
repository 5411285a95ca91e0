import { distanceToken, LENGTH_TOKENS, SHORTEST_LENGTH } from './tokens.ts';

// Log lines repeat a few templates, so their matches are long and begin at the same places: just after a
// variable field. zlib indexes every byte and searches chains of them. This indexes only the places where
// a search began, and follows the points at which earlier lines differed straight to the longest match.
// Tables give hints only: every match is compared byte for byte before it is used.

const HASH_BITS = 15;
const MAX_MATCH_BYTES = 258;
const MAX_BRANCHES = 4;
/** A match is given up for this many literals if the next one can cover the rest of it. */
const MERGE_LITERALS = 3;
/** Words are read this far past a position. */
const LOOKAHEAD_BYTES = 12;

// Both hold the low 16 bits of a position, which is enough for a 32 KiB window and halves their cache use.
/** Where the same six bytes last began a search. */
const starts = new Uint16Array(1 << HASH_BITS);
/** Where the same text last went on in the same way after a point at which two lines differed. */
const branches = new Uint16Array(1 << HASH_BITS);

export const tokens = new Int32Array(1 << 16);
/** Leaves room for a last match and the literals of a merge. */
const MAX_TOKENS = tokens.length - 4;

function startHash(input: DataView, at: number): number {
  const mixed =
    Math.imul(input.getInt32(at, true), 0x9e3779b1) +
    Math.imul(input.getUint16((at + 4) | 0, true), 0x85ebca6b);
  return mixed >>> (32 - HASH_BITS);
}

/** Samples the start, the middle and the end of `length` shared bytes and the one that follows them. */
function branchHash(input: DataView, at: number, length: number): number {
  const last = (length - 3) | 0;
  const mixed =
    Math.imul((input.getInt32(at, true) + length) | 0, 0x9e3779b1) +
    Math.imul(input.getInt32((at + last) | 0, true), 0x85ebca6b) +
    Math.imul(input.getInt32((at + (last >> 1)) | 0, true), 0xc2b2ae35);
  return mixed >>> (32 - HASH_BITS);
}

/** Zero if the word at `at` also stands `distance` earlier, within the window: one branch for both tests. */
function wordDiffers(input: DataView, at: number, distance: number): number {
  return (input.getInt32((at - distance) | 0, true) ^ input.getInt32(at, true)) | ((distance - 1) >> 15);
}

/** `limit` is a multiple of four. */
function matchLength(input: DataView, at: number, distance: number, limit: number): number {
  const earlier = (at - distance) | 0;
  for (let length = 0; length < limit; length = (length + 4) | 0) {
    const difference = input.getInt32((earlier + length) | 0, true) ^ input.getInt32((at + length) | 0, true);
    if (difference !== 0) return (length + ((31 - Math.clz32(difference & -difference)) >> 3)) | 0;
  }
  return limit;
}

/** Improves on a first match. Returns the length in the high half and the distance in the low one. */
function longestMatch(input: DataView, at: number, firstDistance: number, limit: number): number {
  let distance = firstDistance;
  let length = matchLength(input, at, distance, limit);
  for (let steps = 0; steps < MAX_BRANCHES && length < limit; steps++) {
    const earlier = (at - distance) | 0;
    branches[branchHash(input, earlier, length)] = earlier;
    const slot = branchHash(input, at, length);
    const other = (at - branches[slot]!) & 0xffff;
    branches[slot] = at;
    if (wordDiffers(input, (at + length - 3) | 0, other) !== 0) break;
    const otherLength = matchLength(input, at, other, limit);
    if (otherLength <= length) break;
    length = otherLength;
    distance = other;
  }
  return (length << 16) | distance;
}

/** Call before each new input. Position 0 is then the only hint, so none can point before the input. */
export function forgetHistory(): void {
  starts.fill(0);
  branches.fill(0);
}

const found = { tokenCount: 0, end: 0 };

function search(input: DataView, from: number): void {
  const inputEnd = input.byteLength | 0;
  const searchEnd = (inputEnd - LOOKAHEAD_BYTES) | 0;
  let count = 0;
  let at = from | 0;
  while (at < searchEnd && count < MAX_TOKENS) {
    const slot = startHash(input, at);
    const hint = (at - starts[slot]!) & 0xffff;
    starts[slot] = at;
    if (wordDiffers(input, at, hint) !== 0) {
      tokens[count++] = input.getUint8(at);
      at = (at + 1) | 0;
      continue;
    }
    const match = longestMatch(input, at, hint, Math.min(256, (searchEnd + 8 - at) & ~3));
    const distance = match & 0xffff;
    const end = (at + (match >> 16)) | 0;
    // The next line's match may begin one byte later, if this one began on a chance digit.
    starts[startHash(input, (at + 1) | 0)] = at + 1;

    // Grow the match backwards over literals, and over the match before it where that saves one.
    const earliest = Math.max(distance, (end - MAX_MATCH_BYTES) | 0);
    while (count > 0 && at > earliest) {
      const last = tokens[count - 1]!;
      if (last < LENGTH_TOKENS) {
        if (last !== input.getUint8((at - 1 - distance) | 0)) break;
        count--;
        at = (at - 1) | 0;
        continue;
      }
      const previousStart = (at - (tokens[count - 2]! - LENGTH_TOKENS + SHORTEST_LENGTH)) | 0;
      const merged = (previousStart + MERGE_LITERALS) | 0;
      if (merged < earliest || wordDiffers(input, merged, distance) !== 0) break;
      if (matchLength(input, merged, distance, (at - merged + 3) & ~3) < at - merged) break;
      count -= 2;
      for (at = previousStart; at < merged; at++) tokens[count++] = input.getUint8(at);
    }
    tokens[count++] = LENGTH_TOKENS + end - at - SHORTEST_LENGTH;
    tokens[count++] = distanceToken(distance);
    at = end;
  }
  found.tokenCount = count;
  found.end = at;
}

/** Turns input from `from` on into `tokens` until either runs out. The result is reused by the next call. */
export function findMatches(input: DataView, from: number): Readonly<typeof found> {
  search(input, from);
  while (found.tokenCount < tokens.length && found.end < input.byteLength) {
    tokens[found.tokenCount++] = input.getUint8(found.end++);
  }
  return found;
}
