import { ByteArena, RecordFlag, type RecordBatch } from 'tailrace/plugin';
import { characterBoundary } from '../../../shared/utf8.ts';
import type { Entry } from './entry.ts';

const CARRIAGE_RETURN = 0x0d;
const STREAMS = [0, 1, 2] as const;
const INITIAL_BYTES = 1024;
const MAX_SPARE_ARENAS = 8;
const MAX_IDLE_BYTES = 64 * 1024;

/** An unfinished line as a position stores it: without its bytes, which are read again after a restart. */
export interface UnfinishedLine {
  readonly flags: number;
  readonly bytes: number;
  /** Parts of it that have shipped. */
  readonly parts: number;
  readonly time: string;
  readonly hour: number;
}

interface HeldLine<Origin> {
  text: ByteArena;
  flags: number;
  parts: number;
  time: string;
  hour: number;
  origin: Origin | undefined;
  lastPieceAtMs: number;
}

/** Long lines come in runs, so their memory is reused rather than left to the collector. */
const spareArenas: ByteArena[] = [];

function dropStart(text: ByteArena, bytes: number): void {
  text.bytes.copyWithin(0, bytes, text.length);
  text.length -= bytes;
}

function moveText(line: HeldLine<unknown>, target: ByteArena): void {
  target.append(line.text.bytes, 0, line.text.length);
  line.text = target;
}

function spare(text: ByteArena): void {
  text.length = 0;
  if (spareArenas.length < MAX_SPARE_ARENAS) spareArenas.push(text);
}

/** Joins each stream's pieces into lines, as bytes, and cuts lines that pass the limit into parts. */
export class Joiner<Origin extends { progress: number }> {
  /** The place from which the entries now being added can be read again. */
  origin: Origin | undefined;
  /** A stored position ahead needs this many trailing bytes of an unfinished line, so no cut may take them. */
  keepBytes = 0;
  /** While true, nothing is cut, and the bytes before those are discarded. */
  rebuilding = false;

  private readonly maxLineBytes: number;
  private readonly held: (HeldLine<Origin> | undefined)[] = [undefined, undefined, undefined];

  constructor(maxLineBytes: number) {
    this.maxLineBytes = maxLineBytes;
  }

  get heldBytes(): number {
    return this.held.reduce((sum, line) => sum + (line?.text.length ?? 0), 0);
  }

  add(batch: RecordBatch, entry: Entry): void {
    const { logStart, flags } = entry;
    let { logEnd } = entry;
    if (!entry.final || logEnd - logStart > this.maxLineBytes || this.held[flags & RecordFlag.StreamMask]) {
      this.hold(batch, entry);
    } else if (logEnd > logStart && batch.bytes[logEnd - 1] === CARRIAGE_RETURN) {
      batch.push(
        entry.timeStart,
        entry.timeEnd,
        entry.hour,
        logStart,
        --logEnd,
        flags | RecordFlag.CarriageReturn,
      );
    } else {
      batch.push(entry.timeStart, entry.timeEnd, entry.hour, logStart, logEnd, flags);
    }
  }

  /** Before a wait: the start of a line must not keep the room that a long one needed. */
  compact(): void {
    for (const line of this.held) {
      if (!line || line.text.bytes.length <= line.text.length * 2 + MAX_IDLE_BYTES) continue;
      const roomy = line.text;
      moveText(line, new ByteArena(roomy.length));
      spare(roomy);
    }
  }

  /** Whether some line's last piece came at or before this time. */
  hasIdleSince(timeMs: number): boolean {
    return this.held.some((line) => line && line.text.length > 0 && line.lastPieceAtMs <= timeMs);
  }

  /** Ships what those lines hold. Whatever continues one becomes its next part. */
  shipIdleSince(batch: RecordBatch, timeMs: number): void {
    for (const line of this.held) {
      if (line && line.lastPieceAtMs <= timeMs) this.shipUnfinished(batch, line);
    }
  }

  /** Ships a stream's line and expects nothing more of it. */
  abandon(batch: RecordBatch, stream: number): void {
    const line = this.held[stream];
    if (!line) return;
    this.shipUnfinished(batch, line);
    this.release(stream);
  }

  abandonAll(batch: RecordBatch): void {
    for (const stream of STREAMS) this.abandon(batch, stream);
  }

  /** The unfinished lines, and the earliest place that their bytes come from. */
  snapshot(): { lines: UnfinishedLine[]; from?: Origin } | undefined {
    const held = this.held.filter((line) => line !== undefined);
    if (held.length === 0) return undefined;
    const origins = held.flatMap(({ text, origin }) => (text.length > 0 && origin ? [origin] : []));
    return {
      lines: held.map(({ flags, text, parts, time, hour }) => ({
        flags,
        bytes: text.length,
        parts,
        time,
        hour,
      })),
      from: origins.sort((a, b) => a.progress - b.progress)[0],
    };
  }

  /** Ships whatever the snapshot no longer held and takes on its state. Returns how many bytes are missing. */
  alignTo(
    batch: RecordBatch,
    snapshot: { lines: readonly UnfinishedLine[]; from?: Origin } | undefined,
  ): number {
    let missingBytes = 0;
    for (const stream of STREAMS) {
      const wanted = snapshot?.lines.find(({ flags }) => (flags & RecordFlag.StreamMask) === stream);
      if (!wanted) {
        this.abandon(batch, stream);
        continue;
      }
      const line = this.lineOf(stream);
      missingBytes += Math.max(0, wanted.bytes - line.text.length);
      this.shipUnfinished(batch, line, wanted.bytes);
      const { flags, time, hour } = wanted;
      // What is left of a line whose start has vanished must not pass for a whole one.
      const parts = wanted.parts + Number(line.text.length < wanted.bytes);
      Object.assign(line, {
        flags,
        parts,
        time,
        hour,
        origin: snapshot?.from,
        lastPieceAtMs: performance.now(),
      });
    }
    return missingBytes;
  }

  private lineOf(stream: number): HeldLine<Origin> {
    return (this.held[stream] ??= {
      text: spareArenas.pop() ?? new ByteArena(INITIAL_BYTES),
      flags: stream,
      parts: 0,
      time: '',
      hour: 0,
      origin: undefined,
      lastPieceAtMs: 0,
    });
  }

  private hold(batch: RecordBatch, entry: Entry): void {
    const stream = entry.flags & RecordFlag.StreamMask;
    const line = this.lineOf(stream);
    const neededBytes = line.text.length + entry.logEnd - entry.logStart;
    if (neededBytes > line.text.bytes.length && neededBytes < (spareArenas.at(-1)?.bytes.length ?? 0))
      moveText(line, spareArenas.pop()!);
    const { text } = line;
    if (text.length === 0) {
      line.flags = entry.flags;
      line.time = batch.bytes.toString('latin1', entry.timeStart, entry.timeEnd);
      line.hour = entry.hour;
      line.origin = this.origin;
    }
    text.append(batch.bytes, entry.logStart, entry.logEnd);
    line.lastPieceAtMs = performance.now();
    const endsInReturn = entry.final && text.length > 0 && text.bytes[text.length - 1] === CARRIAGE_RETURN;
    if (endsInReturn) text.length--;
    if (this.rebuilding) {
      if (text.length > this.keepBytes * 2) dropStart(text, text.length - this.keepBytes);
    } else {
      this.shipFullParts(batch, line, entry.final ? 0 : this.keepBytes);
      // A cut can leave up to three bytes of the piece before this one, which an earlier read may have brought.
      if (text.length <= entry.logEnd - entry.logStart) line.origin = this.origin;
    }
    if (!entry.final) return;
    // A line that had shipped whole, as unfinished, needs no empty last part.
    if (text.length > 0 || line.parts === 0) {
      const part = line.parts > 0 ? line.parts + 1 : 0;
      this.ship(batch, line, 0, text.length, part, endsInReturn ? RecordFlag.CarriageReturn : 0);
    }
    this.release(stream);
  }

  private shipFullParts(batch: RecordBatch, line: HeldLine<Origin>, keepBytes: number): void {
    let start = 0;
    while (line.text.length - keepBytes - start > this.maxLineBytes) {
      const end = characterBoundary(line.text.bytes, start + this.maxLineBytes);
      this.ship(batch, line, start, end, ++line.parts, RecordFlag.Partial);
      start = end;
    }
    if (start > 0) dropStart(line.text, start);
  }

  private shipUnfinished(batch: RecordBatch, line: HeldLine<Origin>, keepBytes = 0): void {
    this.shipFullParts(batch, line, keepBytes);
    const bytes = line.text.length - keepBytes;
    if (bytes <= 0) return;
    line.parts++;
    this.ship(batch, line, 0, bytes, line.parts > 1 ? line.parts : 0, RecordFlag.Partial);
    dropStart(line.text, bytes);
  }

  private ship(
    batch: RecordBatch,
    line: HeldLine<Origin>,
    start: number,
    end: number,
    part: number,
    marks: number,
  ): void {
    const timeStart = batch.appendText(line.time);
    const logStart = batch.append(line.text.bytes, start, end);
    batch.push(
      timeStart,
      logStart,
      line.hour,
      logStart,
      batch.length,
      line.flags | marks | (part << RecordFlag.PartShift),
    );
  }

  private release(stream: number): void {
    spare(this.held[stream]!.text);
    this.held[stream] = undefined;
  }
}
