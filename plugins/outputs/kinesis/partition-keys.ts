import { createHash, randomInt } from 'node:crypto';
import { identityKey, type SourceIdentity } from 'tailrace/plugin';
import type { KinesisOptions } from './options.ts';

/** Keys end at 256 characters. */
const MAX_LABEL_LENGTH = 240;
const SUFFIX_LENGTH = 8;
/** The numbers that take exactly `SUFFIX_LENGTH` hex digits and that V8 holds as small integers. */
const FIRST_SERIAL = 0x1000_0000;
const SERIALS = 0x3000_0000;

/** A source's keys, `<tag>/<8 hex digits>`. They are ASCII that JSON need not escape, all of one length. */
export interface PartitionKeys {
  readonly bytes: number;
  /** Asked at every try, so that a spread record which one shard refused goes to another. */
  next(): string;
}

let serial = randomInt(SERIALS);

export function partitionKeys(source: SourceIdentity, partition: KinesisOptions['partition']): PartitionKeys {
  const label = `${source.tag.replace(/[^\w.@=+-]/gu, '_').slice(0, MAX_LABEL_LENGTH)}/`;
  const bytes = label.length + SUFFIX_LENGTH;
  if (partition === 'spread') {
    // Kinesis hashes the key, so counting spreads as well as chance does.
    return { bytes, next: () => label + (FIRST_SERIAL + (serial = (serial + 1) % SERIALS)).toString(16) };
  }
  // The tag alone would put a file of the same name on every host onto one shard.
  const key = label + createHash('sha256').update(identityKey(source)).digest('hex').slice(0, SUFFIX_LENGTH);
  return { bytes, next: () => key };
}
