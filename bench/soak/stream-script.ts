import type { Stream } from '../../test/support/framing.ts';
import { Random } from '../../test/support/random.ts';
import { createLineGenerator, type LineGenerator } from '../../test/support/workload.ts';

const LONG_LINE_ODDS = 500;
/** From two to four of containerd's pieces. */
const LONG_LINE_BYTES = { min: 17_000, max: 60_000 };

/** What one container writes to one stream. The checker regenerates lines from it instead of keeping them. */
export class StreamScript {
  /** Lines 0 up to this count have been given to the container. */
  takenCount = 0;
  private readonly seed: number;
  private readonly generateLine: LineGenerator;
  private readonly lengths = new Random(0);

  constructor(soakSeed: number, sourceIndex: number, stream: Stream) {
    const isStdout = stream === 'stdout';
    this.seed = new Random(soakSeed, sourceIndex * 2 + Number(isStdout)).uint32();
    // Pieces of stdout get cut inside characters, and those of stderr between bytes that need escaping.
    this.generateLine = createLineGenerator(
      isStdout
        ? { seed: this.seed, alphabet: 'unicode' }
        : { seed: this.seed, style: 'text', alphabet: 'escapes' },
    );
  }

  takeLine(): string {
    return this.lineAt(this.takenCount++);
  }

  lineAt(lineNumber: number): string {
    this.lengths.reseed(~this.seed, lineNumber);
    if (this.lengths.below(LONG_LINE_ODDS) !== 0) return this.generateLine(lineNumber);
    return this.generateLine(lineNumber, this.lengths.between(LONG_LINE_BYTES.min, LONG_LINE_BYTES.max));
  }
}

export type ContainerScript = Record<Stream, StreamScript>;
