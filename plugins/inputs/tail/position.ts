import type { Position } from 'tailrace/plugin';
import type { UnfinishedLine } from './decode/joiner.ts';
import { wholeLinesLength, type TextEncoding } from './decode/text-encoding.ts';
import type { Place } from './files/generation-chain.ts';
import { startMark } from './files/generation.ts';
import { LogFile } from './files/log-file.ts';

const LAST_LINE_SEARCH_BYTES = 64 * 1024;

export type Origin = Place & Position;

export interface TailPosition extends Origin {
  /** The path that matched, which may be a link to the file. */
  readonly path: string;
  /** Lines that had begun before the place; they are rebuilt by reading again from `from`. */
  readonly unfinished?: { readonly lines: readonly UnfinishedLine[]; readonly from?: Origin };
}

/** The place after a file's last whole line, or nothing if the file was created after the given time. */
export function endOfOlderFile(livePath: string, timeMs: number, encoding: TextEncoding): Place | undefined {
  const file = new LogFile(livePath);
  try {
    // Some filesystems keep no birth time, and a new file there must not pass for an old one.
    if ((file.status.birthtimeMs || file.status.mtimeMs) >= timeMs) return undefined;
    const size = file.contentBytes;
    // Even, so that UTF-16 units stay aligned.
    const searchFrom = Math.max(0, size - (size % 2) - LAST_LINE_SEARCH_BYTES);
    const tail = Buffer.allocUnsafe(size - searchFrom);
    const wholeBytes = wholeLinesLength(tail.subarray(0, file.read(tail, tail.length, searchFrom)), encoding);
    const offset = wholeBytes === 0 && searchFrom > 0 ? size : searchFrom + wholeBytes;
    return { at: { ...startMark(file), ...file.fingerprintAt(offset) } };
  } finally {
    file.close();
  }
}
