/** A small seeded generator (mulberry32), so that a workload or a failure can be replayed from its seed. */
export class Random {
  private state = 0;

  constructor(seed: number, sequence = 0) {
    this.reseed(seed, sequence);
  }

  /** Jumps to the start of one of the seed's independent sequences. */
  reseed(seed: number, sequence: number): void {
    this.state = scramble(scramble(seed) + sequence);
  }

  uint32(): number {
    this.state = (this.state + 0x6d2b79f5) | 0;
    return scramble(this.state);
  }

  /** An integer from 0 up to, but not including, `limit`. */
  below(limit: number): number {
    return this.uint32() % limit;
  }

  between(min: number, max: number): number {
    return min + (this.uint32() / 2 ** 32) * (max - min);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)]!;
  }

  hex(digits: number): string {
    let text = '';
    while (text.length < digits) text += HEX_PAIRS[this.uint32() & 0xff];
    return text.slice(0, digits);
  }
}

const HEX_PAIRS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 15), value | 1);
  bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
  return (bits ^ (bits >>> 14)) >>> 0;
}
