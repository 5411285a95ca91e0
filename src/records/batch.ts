import { ByteArena } from './byte-arena.ts';

export const HOUR_MS = 3_600_000;

export const Stream = { None: 0, Stdout: 1, Stderr: 2 } as const;
export type Stream = (typeof Stream)[keyof typeof Stream];

/** A record's flags hold its stream in the low bits and its part number, if any, in the high ones. */
export const RecordFlag = {
  StreamMask: 3,
  /** The line does not end with this record. */
  Partial: 4,
  /** The line was not in its file's format, and the record holds all of it. */
  Malformed: 8,
  /** The line ended in CRLF; the CR is not part of the record's text. */
  CarriageReturn: 16,
  /** A sender gave the time as a field of the record, which then goes on as one. */
  TimeField: 32,
  /** The record has no line, only fields. */
  NoLog: 64,
  /** `fieldsStart` and `fieldsEnd` apply. */
  Fields: 128,
  PartShift: 8,
} as const;

const INITIAL_RECORDS = 4096;
const COLUMNS = [
  'timeStart',
  'timeEnd',
  'hour',
  'logStart',
  'logEnd',
  'fieldsStart',
  'fieldsEnd',
  'flags',
] as const;

/** Many records of one source, as ranges of one buffer, so that no line needs an object or a string. */
export class RecordBatch extends ByteArena {
  count = 0;
  /** Records from files never do, and are spared the search. */
  mayHoldNewlines = false;
  /** RFC 3339 text, which encoders copy without checking. */
  timeStart = new Int32Array(INITIAL_RECORDS);
  timeEnd = new Int32Array(INITIAL_RECORDS);
  /** Hours since the Unix epoch. */
  hour = new Int32Array(INITIAL_RECORDS);
  /** The line without its terminator; any bytes. */
  logStart = new Int32Array(INITIAL_RECORDS);
  logEnd = new Int32Array(INITIAL_RECORDS);
  /** Whatever else a sender's record held, as a MessagePack map with a 32-bit count. Records may share one. */
  fieldsStart = new Int32Array(INITIAL_RECORDS);
  fieldsEnd = new Int32Array(INITIAL_RECORDS);
  flags = new Int32Array(INITIAL_RECORDS);

  clear(): void {
    this.count = 0;
    this.mayHoldNewlines = false;
    this.reset();
  }

  push(
    timeStart: number,
    timeEnd: number,
    hour: number,
    logStart: number,
    logEnd: number,
    flags: number,
  ): void {
    const index = this.count++;
    if (index === this.flags.length) this.growColumns();
    this.timeStart[index] = timeStart;
    this.timeEnd[index] = timeEnd;
    this.hour[index] = hour;
    this.logStart[index] = logStart;
    this.logEnd[index] = logEnd;
    this.flags[index] = flags;
  }

  /** Gives the last record its other fields. */
  attachFields(start: number, end: number): void {
    const index = this.count - 1;
    this.fieldsStart[index] = start;
    this.fieldsEnd[index] = end;
    this.flags[index]! |= RecordFlag.Fields;
  }

  contentBytes(index: number): number {
    const logBytes = this.logEnd[index]! - this.logStart[index]!;
    if ((this.flags[index]! & RecordFlag.Fields) === 0) return logBytes;
    return logBytes + this.fieldsEnd[index]! - this.fieldsStart[index]!;
  }

  logText(index: number): string {
    return this.bytes.toString('utf8', this.logStart[index], this.logEnd[index]);
  }

  /** Removes the records that fail the test. If the test throws, the batch is unchanged. */
  retain(test: (index: number) => boolean): void {
    const kept: number[] = [];
    for (let index = 0; index < this.count; index++) if (test(index)) kept.push(index);
    if (kept.length === this.count) return;
    for (const name of COLUMNS) {
      const column = this[name];
      for (let index = 0; index < kept.length; index++) column[index] = column[kept[index]!]!;
    }
    this.count = kept.length;
  }

  private growColumns(): void {
    for (const name of COLUMNS) {
      const grown = new Int32Array(this[name].length * 2);
      grown.set(this[name]);
      this[name] = grown;
    }
  }
}
