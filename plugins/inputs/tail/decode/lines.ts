import { HOUR_MS, RecordFlag, Stream, type RecordBatch } from 'tailrace/plugin';
import { parseCri } from './cri.ts';
import { parseDocker } from './docker.ts';
import { Entry, type EntryParser } from './entry.ts';

export type Format = 'cri' | 'docker' | 'plain';

/** A line of the file whose start has been consumed without its end. */
export interface OpenLine {
  readonly flags: number;
  readonly final: boolean;
}

export interface EntrySink {
  add(batch: RecordBatch, entry: Entry): void;
}

const NEWLINE = 0x0a;
const CARRIAGE_RETURN = 0x0d;
const SAMPLE_LINES = 8;
const PARSERS: Record<Format, EntryParser | undefined> = {
  cri: parseCri,
  docker: parseDocker,
  plain: undefined,
};

const entry = new Entry();
/** For lines that carry no time or stream of their own. */
const bareEntry = new Entry();

function lineEndOf(bytes: Buffer, start: number, end: number): number {
  const newline = bytes.indexOf(NEWLINE, start);
  return newline < 0 || newline > end ? end : newline;
}

function isBlank(bytes: Buffer, start: number, end: number): boolean {
  return end === start || (end === start + 1 && bytes[start] === CARRIAGE_RETURN);
}

/** The format of the first line or, as that one may be torn, of at least half of the first few. */
export function detectFormat(batch: RecordBatch, start: number, end: number): Format | undefined {
  const lines: [number, number][] = [];
  for (let at = start; at < end && lines.length < SAMPLE_LINES;) {
    const lineEnd = lineEndOf(batch.bytes, at, end);
    if (!isBlank(batch.bytes, at, lineEnd)) lines.push([at, lineEnd]);
    at = lineEnd + 1;
  }
  if (lines.length === 0) return undefined;
  for (const format of ['cri', 'docker'] as const) {
    const fits = lines.map(([from, to]) => PARSERS[format]!(batch, from, to, entry));
    if (fits[0] || fits.filter(Boolean).length * 2 >= fits.length) return format;
  }
  return 'plain';
}

function stampReadTime(batch: RecordBatch): void {
  const now = new Date();
  bareEntry.timeStart = batch.appendText(now.toISOString());
  bareEntry.timeEnd = batch.length;
  bareEntry.hour = Math.floor(now.getTime() / HOUR_MS);
}

function bare(start: number, end: number, flags: number, final: boolean): Entry {
  bareEntry.logStart = start;
  bareEntry.logEnd = end;
  bareEntry.flags = flags;
  bareEntry.final = final;
  return bareEntry;
}

function decodeWholeLines(
  batch: RecordBatch,
  start: number,
  end: number,
  format: Format,
  sink: EntrySink,
): void {
  const { bytes } = batch;
  const parse = PARSERS[format];
  const bareFlags = parse ? RecordFlag.Malformed : Stream.None;
  while (start < end) {
    const lineEnd = bytes.indexOf(NEWLINE, start);
    if (parse?.(batch, start, lineEnd, entry)) sink.add(batch, entry);
    else if (!parse || !isBlank(bytes, start, lineEnd))
      sink.add(batch, bare(start, lineEnd, bareFlags, true));
    start = lineEnd + 1;
  }
}

/** The start of a line whose end is out of reach: not written yet, or too far away. */
function decodeFragment(
  batch: RecordBatch,
  start: number,
  end: number,
  format: Format,
  sink: EntrySink,
): OpenLine | undefined {
  const parse = PARSERS[format];
  const parsed = parse?.(batch, start, end, entry) ? entry : undefined;
  // A Docker object that parses is complete; only its newline is missing.
  if (parsed && format === 'docker') {
    sink.add(batch, parsed);
    return undefined;
  }
  const fragment = parsed ?? bare(start, end, parse ? RecordFlag.Malformed : Stream.None, true);
  const openLine = { flags: fragment.flags, final: fragment.final };
  fragment.final = false;
  sink.add(batch, fragment);
  return openLine;
}

/** Decodes all the batch's bytes between `start` and `end`. Returns the line that they leave open, if any. */
export function decodeLines(
  batch: RecordBatch,
  start: number,
  end: number,
  state: { readonly format: Format; readonly openLine: OpenLine | undefined },
  sink: EntrySink,
): OpenLine | undefined {
  const { format, openLine } = state;
  if (start === end) return openLine;
  stampReadTime(batch);
  if (openLine) {
    const lineEnd = lineEndOf(batch.bytes, start, end);
    sink.add(batch, bare(start, lineEnd, openLine.flags, lineEnd < end && openLine.final));
    if (lineEnd === end) return openLine;
    start = lineEnd + 1;
  }
  const wholeEnd = Math.max(start, batch.bytes.lastIndexOf(NEWLINE, end - 1) + 1);
  decodeWholeLines(batch, start, wholeEnd, format, sink);
  return wholeEnd < end ? decodeFragment(batch, wholeEnd, end, format, sink) : undefined;
}
