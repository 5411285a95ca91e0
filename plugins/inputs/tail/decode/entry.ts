import type { RecordBatch } from 'tailrace/plugin';

/** What one line of a file holds, as ranges of the batch. One object is reused for every line. */
export class Entry {
  timeStart = 0;
  timeEnd = 0;
  hour = 0;
  logStart = 0;
  logEnd = 0;
  /** The stream, and `Malformed` if the line was not in the file's format. */
  flags = 0;
  /** False for a piece that a later entry of its stream continues. */
  final = true;
}

/** Fills in the entry from the line between `start` and `end`, or returns false if it is not in the format. */
export type EntryParser = (batch: RecordBatch, start: number, end: number, entry: Entry) => boolean;
