const SYMBOL_BITS = 9;
const MAX_SYMBOLS = 1 << SYMBOL_BITS;

/** Leaves as weight and symbol in one number, so that a typed sort orders them. */
const leaves = new Int32Array(MAX_SYMBOLS);
const weights = new Int32Array(MAX_SYMBOLS * 2);
const parents = new Int32Array(MAX_SYMBOLS * 2);
const depths = new Uint8Array(MAX_SYMBOLS * 2);

/** Huffman's algorithm over sorted leaves. Returns the depth of the deepest. */
function computeDepths(leafCount: number): number {
  const root = leafCount * 2 - 2;
  let nextLeaf = 0;
  let nextInner = leafCount;
  for (let node = leafCount; node <= root; node++) {
    weights[node] = 0;
    for (let side = 0; side < 2; side++) {
      const takeLeaf =
        nextLeaf < leafCount && (nextInner === node || weights[nextLeaf]! <= weights[nextInner]!);
      const child = takeLeaf ? nextLeaf++ : nextInner++;
      parents[child] = node;
      weights[node]! += weights[child]!;
    }
  }
  depths[root] = 0;
  for (let node = root - 1; node >= 0; node--) depths[node] = depths[parents[node]!]! + 1;
  return depths[0]!;
}

/** A canonical prefix code, rebuilt in place for each block. */
export class HuffmanCode {
  /** Set these, then call `build`. They must add up to less than 2²². */
  readonly counts: Int32Array;
  readonly lengths: Uint8Array;
  /** Bit-reversed, as deflate writes them. */
  readonly codes: Int32Array;
  private readonly maxBits: number;

  constructor(symbols: number, maxBits: number) {
    this.counts = new Int32Array(symbols);
    this.lengths = new Uint8Array(symbols);
    this.codes = new Int32Array(symbols);
    this.maxBits = maxBits;
  }

  build(): void {
    const { counts, lengths } = this;
    let leafCount = 0;
    for (let symbol = 0; symbol < counts.length; symbol++) {
      if (counts[symbol]! > 0) leaves[leafCount++] = (counts[symbol]! << SYMBOL_BITS) | symbol;
    }
    // Some decoders refuse a code that is not complete, which takes two symbols.
    for (let symbol = 0; leafCount < 2; symbol++) if (counts[symbol] === 0) leaves[leafCount++] = symbol;
    leaves.subarray(0, leafCount).sort();
    // Raising the rarest weights flattens the tree, at a cost too small to measure.
    let floor = 1;
    do {
      for (let leaf = 0; leaf < leafCount; leaf++)
        weights[leaf] = Math.max(floor, leaves[leaf]! >> SYMBOL_BITS);
      floor *= 2;
    } while (computeDepths(leafCount) > this.maxBits);
    lengths.fill(0);
    for (let leaf = 0; leaf < leafCount; leaf++) lengths[leaves[leaf]! & (MAX_SYMBOLS - 1)] = depths[leaf]!;
    this.assignCodes();
  }

  /** RFC 1951, 3.2.2: shorter codes come first, and codes of one length are in the order of their symbols. */
  private assignCodes(): void {
    const { lengths, codes } = this;
    const nextCode = weights.fill(0, 0, this.maxBits + 2);
    for (const length of lengths) if (length > 0) nextCode[length + 1]!++;
    for (let length = 2; length <= this.maxBits; length++) {
      nextCode[length] = (nextCode[length - 1]! + nextCode[length]!) << 1;
    }
    for (let symbol = 0; symbol < lengths.length; symbol++) {
      const length = lengths[symbol]!;
      let reversed = 0;
      for (let bit = 0, code = nextCode[length]!++; bit < length; bit++)
        reversed = (reversed << 1) | ((code >> bit) & 1);
      codes[symbol] = reversed;
    }
  }
}
