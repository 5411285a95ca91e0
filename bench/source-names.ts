import type { ContainerIdentity } from '../test/support/log-writer.ts';

// Each source's path holds a mark that survives into any agent's object keys and tags. It is hexadecimal so
// that it can also start a Docker container id.
const MARK_PREFIX = 'c0ffee';
const INDEX_DIGITS = 6;
const MARK_PATTERN = new RegExp(`${MARK_PREFIX}(\\d{${INDEX_DIGITS}})`);
const NAMESPACE_COUNT = 5;

export function sourceMark(sourceIndex: number): string {
  return MARK_PREFIX + String(sourceIndex).padStart(INDEX_DIGITS, '0');
}

export function sourceIndexIn(keyOrTag: string): number {
  const digits = MARK_PATTERN.exec(keyOrTag)?.[1];
  if (digits === undefined) throw new Error(`${keyOrTag} names no source`);
  return Number(digits);
}

export function containerIdentity(sourceIndex: number): ContainerIdentity {
  return {
    namespace: `team-${sourceIndex % NAMESPACE_COUNT}`,
    pod: `shop-${sourceMark(sourceIndex)}`,
    uid: `5f1c2a9e-7b3d-4e60-9a41-${sourceIndex.toString(16).padStart(12, '0')}`,
    container: 'app',
  };
}
