import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const COLLECT_AFTER_BYTES = 6 * 1024 * 1024;

let collect: ((options: { type: 'minor' }) => void) | undefined;
let discardedBytes = 0;

/**
 * Says that large buffers have just been let go. V8 times its cheap young collections by objects, of which the
 * agent makes few, and would leave these to full collections that cost twenty times as much.
 */
export function noteDiscarded(bytes: number): void {
  discardedBytes += bytes;
  if (discardedBytes < COLLECT_AFTER_BYTES) return;
  discardedBytes = 0;
  if (!collect) setFlagsFromString('--expose-gc');
  collect ??= runInNewContext('gc') as NonNullable<typeof collect>;
  collect({ type: 'minor' });
}

/** For a plugin that keeps an object per line in flight, which the agent's small young generation would promote. */
export function expectManyObjects(): void {
  setFlagsFromString('--semi-space-growth-factor=2');
}
