import type { Position, Receipt } from '../api/input.ts';
import { identityKey, type SourceIdentity } from '../records/identity.ts';
import type { Checkpoint, Positions } from '../storage/checkpoint.ts';

const KEY_PREFIX = 'receipts:';
/** A sender has one chunk of a source in flight, and after a crash sends the last few again. */
const KEPT_PER_SOURCE = 12;
const KEPT_FOR_MS = 3_600_000;

/** Its progress is the time of the last receipt. */
interface Kept extends Position {
  /** Each chunk's id, and how many of its records have come. */
  readonly chunks: readonly (readonly [string, number])[];
}

/**
 * Remembers what each output has lately been given by other agents, so that a resend is not stored twice.
 * Receipts are stored as positions: in the same frame as their records, and for each output separately.
 */
export class Receipts {
  private readonly checkpoint: Checkpoint;
  /** By key and output. These are ahead of the checkpoint until their chunks are safe. */
  private readonly latest = new Map<string, Map<string, Position>>();

  constructor(checkpoint: Checkpoint) {
    this.checkpoint = checkpoint;
  }

  /** Returns the positions to store with the records, or nothing if the output already has them. */
  admit(source: SourceIdentity, output: string, { id, records }: Receipt): Positions | undefined {
    const key = KEY_PREFIX + identityKey(source);
    const byOutput = this.latest.get(key) ?? new Map(this.checkpoint.positionsByOutput(key));
    this.latest.set(key, byOutput);
    const chunks = (byOutput.get(output) as Kept | undefined)?.chunks ?? [];
    if (chunks.some(([keptId, keptRecords]) => keptId === id && keptRecords >= records)) return undefined;
    const others = chunks.filter(([keptId]) => keptId !== id).slice(1 - KEPT_PER_SOURCE);
    const kept: Kept = { progress: Date.now(), chunks: [...others, [id, records]] };
    byOutput.set(output, kept);
    return { [key]: kept };
  }

  expire(): void {
    const isOld = ({ progress }: Position): boolean => progress < Date.now() - KEPT_FOR_MS;
    for (const [key, byOutput] of this.latest)
      if ([...byOutput.values()].every(isOld)) this.latest.delete(key);
    for (const [key, position] of this.checkpoint.newestPositions(KEY_PREFIX)) {
      if (isOld(position)) this.checkpoint.forget(key);
    }
  }
}
