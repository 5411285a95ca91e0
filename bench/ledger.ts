import { crc32 } from 'node:zlib';

interface Tally {
  count: number;
  digest: number;
}

/** Keeps sums exact in a double. */
const DIGEST_MODULUS = 2 ** 52;

/** A count and an order-independent digest of each source's lines. */
export class Ledger {
  lineCount = 0;
  private readonly tallies = new Map<number, Tally>();

  add(sourceIndex: number, line: string): void {
    let tally = this.tallies.get(sourceIndex);
    if (tally === undefined) this.tallies.set(sourceIndex, (tally = { count: 0, digest: 0 }));
    tally.count++;
    tally.digest = (tally.digest + crc32(line)) % DIGEST_MODULUS;
    this.lineCount++;
  }

  /** One description for each source whose received lines are not the ones in this ledger. */
  differencesFrom(received: Ledger): string[] {
    const sourceIndexes = new Set([...this.tallies.keys(), ...received.tallies.keys()]);
    return [...sourceIndexes].flatMap((index) => {
      const [wanted, got] = [this.tallies.get(index), received.tallies.get(index)];
      if (wanted?.count !== got?.count) {
        return `source ${index} wrote ${wanted?.count ?? 0} lines and ${got?.count ?? 0} arrived`;
      }
      return wanted?.digest === got?.digest ? [] : `source ${index}'s lines arrived changed`;
    });
  }
}
