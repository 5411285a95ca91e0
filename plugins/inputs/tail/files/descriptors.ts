import { readFileSync } from 'node:fs';

function openFilesLimit(): number {
  try {
    return Number(
      /^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? Infinity,
    );
  } catch {
    return Infinity;
  }
}

const LIMIT = openFilesLimit();
/** The rest is kept for the engine's buffers, checkpoints and connections. */
const MAX_FILES = LIMIT - Math.min(256, Math.max(48, LIMIT / 4));
/** And some for the next generations of the logs that are open already. */
const MAX_FILES_FOR_NEW_LOG = MAX_FILES * 0.875;

/** Counts the log files that all inputs have open, since the limit is the process's. */
export const descriptors = { open: 0 };

export function requireDescriptor(purpose: 'file' | 'new log'): void {
  if (descriptors.open < (purpose === 'file' ? MAX_FILES : MAX_FILES_FOR_NEW_LOG)) return;
  throw Object.assign(new Error(`too many logs for a limit of ${LIMIT} open files`), { code: 'EMFILE' });
}
