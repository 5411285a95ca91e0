import {
  appendTime,
  HOUR_MS,
  identityFields,
  isEventTime,
  Kind,
  MsgpackError,
  MsgpackReader,
  RecordFlag,
  Stream,
  TimestampReader,
  type RecordBatch,
  type SourceIdentity,
} from 'tailrace/plugin';
import { characterBoundary } from '../../shared/utf8.ts';
import { OtherFields, type Treatment } from './other-fields.ts';
import { Rejection } from './rejection.ts';

const MAX_RECORDS_PER_MESSAGE = 1_000_000;
/** Each hour becomes an object of its own. This is over a year of them. */
const MAX_HOURS_PER_MESSAGE = 10_000;
/** Longer lines ship in parts, as tail's do. Another Tailrace has cut its own, at up to 16 MiB. */
const MAX_LINE_BYTES = { foreign: 1024 * 1024, own: 16 * 1024 * 1024 };

const LAST_SECOND_OF_9999 = 253_402_300_799;
/** Fluent Bit gives these seconds, -2 and -1, to entries that mark a group's bounds. */
const FIRST_GROUP_MARKER = 0xfffffffe;
const MAX_PART = 2 ** 23 - 1;
const TRUE = 0xc3;

const [LOG, TIME, STREAM, STDOUT, STDERR, PART] = ['log', 'time', 'stream', 'stdout', 'stderr', 'part'].map(
  (word) => Buffer.from(word),
) as [Buffer, Buffer, Buffer, Buffer, Buffer, Buffer];
const MARKS = [
  [Buffer.from('partial'), RecordFlag.Partial],
  [Buffer.from('malformed'), RecordFlag.Malformed],
  [Buffer.from('crlf'), RecordFlag.CarriageReturn],
] as const;
/** The key under which a record that is no map is kept. */
const MESSAGE_KEY = Buffer.from('\xa7message', 'latin1');

const reader = new MsgpackReader();
const timestamps = new TimestampReader();

/**
 * Decodes the entries that fill a batch's bytes into its records, in place. A record's line, stream and time
 * take their own places; its other fields stay MessagePack.
 */
export class EntryDecoder {
  private readonly batch: RecordBatch;
  private readonly others: OtherFields;
  /** Another Tailrace's marks and identity are fields only on the wire. */
  private readonly identityKeys: Buffer[] | undefined;

  private readonly hours = new Set<number>();
  private lastHour = NaN;

  private seconds = 0;
  private nanoseconds = 0;
  private flags = 0;
  private timeStart = 0;
  private timeEnd = 0;
  private logStart = 0;
  private logEnd = 0;

  constructor(batch: RecordBatch, source: SourceIdentity) {
    this.batch = batch;
    this.others = new OtherFields(batch);
    if (source.kind !== 'tag')
      this.identityKeys = Object.keys(identityFields(source)).map((key) => Buffer.from(key));
  }

  decode(single: boolean): void {
    reader.reset(this.batch.bytes, 0, this.batch.length);
    if (single) return this.decodeEntry();
    while (reader.at < reader.end) {
      if (reader.next() !== Kind.Array || reader.count < 2)
        throw new MsgpackError('an entry is not [time, record]');
      const furtherItems = reader.count - 2;
      this.decodeEntry();
      for (let item = 0; item < furtherItems; item++) reader.skip();
      if (this.batch.count > MAX_RECORDS_PER_MESSAGE) {
        throw new Rejection('too_large', `a message holds more than ${MAX_RECORDS_PER_MESSAGE} records`);
      }
    }
  }

  private decodeEntry(): void {
    const { batch } = this;
    this.flags = RecordFlag.NoLog;
    this.logStart = this.logEnd = 0;
    if (!this.readTime()) return reader.skip();
    const recordStart = reader.at;
    const kind = reader.next();
    if (kind === Kind.Map) {
      for (let pairs = reader.count; pairs > 0; pairs--)
        if (!this.others.skipRepeated(reader)) this.readField();
    } else {
      reader.skipItems(kind, 1);
      this.flags |= RecordFlag.Malformed;
      const pairStart = batch.append(MESSAGE_KEY);
      batch.append(reader.bytes, recordStart, reader.at);
      this.others.add(pairStart, batch.length, 'keep-this-time');
    }
    this.others.endRecord();
    let { hour } = timestamps;
    if ((this.flags & RecordFlag.TimeField) === 0) {
      this.timeStart = batch.length;
      appendTime(batch, this.seconds, this.nanoseconds);
      this.timeEnd = batch.length;
      hour = Math.floor((this.seconds * 1000) / HOUR_MS);
    }
    if (hour !== this.lastHour && this.hours.add(hour).size > MAX_HOURS_PER_MESSAGE) {
      throw new Rejection(
        'too_large',
        `a message has records of more than ${MAX_HOURS_PER_MESSAGE} different hours`,
      );
    }
    this.lastHour = hour;
    this.pushParts(hour);
  }

  private pushParts(hour: number): void {
    const { batch, timeStart, timeEnd, logEnd, others } = this;
    const hasFields = others.keptPairs > 0 || (this.flags & RecordFlag.NoLog) !== 0;
    const maxBytes = this.identityKeys ? MAX_LINE_BYTES.own : MAX_LINE_BYTES.foreign;
    for (let start = this.logStart, part = 1; ; part++) {
      const end = logEnd - start > maxBytes ? characterBoundary(batch.bytes, start + maxBytes) : logEnd;
      const marks =
        (end < logEnd ? RecordFlag.Partial : 0) |
        (end < logEnd || part > 1 ? part << RecordFlag.PartShift : 0);
      batch.push(timeStart, timeEnd, hour, start, end, this.flags | marks);
      if (hasFields && part === 1) batch.attachFields(others.start, others.end);
      if (end === logEnd) return;
      start = end;
    }
  }

  /** Returns false for an entry that is no record. */
  private readTime(): boolean {
    let kind = reader.next();
    // Fluent Bit writes [time, metadata].
    const metadataItems = kind === Kind.Array ? reader.count - 1 : 0;
    if (metadataItems < 0) throw new MsgpackError('an entry has no time');
    if (kind === Kind.Array) kind = reader.next();
    let time = NaN;
    if (kind === Kind.Extension && isEventTime(reader)) {
      time = this.batch.view.getUint32(reader.start + 1);
      this.nanoseconds = this.batch.view.getUint32(reader.start + 5);
    } else if (kind === Kind.Integer || kind === Kind.Float) {
      time = Number(reader.number());
      // A double holds today's time to about a microsecond.
      this.nanoseconds = Math.min(999_999, Math.round((time % 1) * 1e6)) * 1000;
    }
    reader.skipItems(kind);
    for (let item = 0; item < metadataItems; item++) reader.skip();
    const marksGroup =
      time === -1 || time === -2 || time === FIRST_GROUP_MARKER || time === FIRST_GROUP_MARKER + 1;
    if (marksGroup && metadataItems > 0) return false;
    if (!(time > 0 && time <= LAST_SECOND_OF_9999)) {
      // Zero and nil ask for the time of arrival.
      if (time !== 0 && kind !== Kind.Nil) this.flags |= RecordFlag.Malformed;
      time = Date.now() / 1000;
      this.nanoseconds = Math.round((time % 1) * 1000) * 1e6;
    }
    this.seconds = Math.floor(time);
    return true;
  }

  private readField(): void {
    const pairStart = reader.at;
    const treatment = this.nextIsText() ? this.readValue() : this.passValue('keep');
    if (treatment) this.others.add(pairStart, reader.at, treatment);
  }

  /** Reads the value after a key. Returns nothing if it has taken a place of its own. */
  private readValue(): Treatment | undefined {
    let taken: boolean;
    if (reader.holds(LOG)) taken = this.nextIsText() && this.takeLog();
    else if (reader.holds(STREAM)) taken = this.nextIsText() && this.takeStream();
    else if (reader.holds(TIME)) taken = this.nextIsText() && this.takeTime();
    else return this.identityKeys ? this.readOwnValue(this.identityKeys) : this.passValue('keep');
    return taken ? undefined : 'keep-this-time';
  }

  private takeLog(): boolean {
    if ((this.flags & RecordFlag.NoLog) === 0) return false;
    this.logStart = reader.start;
    this.logEnd = reader.at;
    this.flags &= ~RecordFlag.NoLog;
    return true;
  }

  private takeStream(): boolean {
    if ((this.flags & RecordFlag.StreamMask) !== 0) return false;
    this.flags |= reader.holds(STDOUT) ? Stream.Stdout : reader.holds(STDERR) ? Stream.Stderr : Stream.None;
    return (this.flags & RecordFlag.StreamMask) !== 0;
  }

  private takeTime(): boolean {
    if ((this.flags & RecordFlag.TimeField) !== 0) return false;
    if (timestamps.read(reader.bytes, this.batch.view, reader.start, reader.at) !== reader.at) return false;
    if (!this.identityKeys && !this.spellsEventTime(reader.start)) return false;
    this.timeStart = reader.start;
    this.timeEnd = reader.at;
    this.flags |= RecordFlag.TimeField;
    return true;
  }

  /** Parsers round the fraction, and integer times have none; any other difference makes it another time. */
  private spellsEventTime(start: number): boolean {
    if (timestamps.seconds(reader.bytes, start) !== this.seconds) return false;
    return (
      this.nanoseconds === 0 ||
      Math.abs(timestamps.nanoseconds(reader.bytes, start) - this.nanoseconds) < 1000
    );
  }

  private readOwnValue(identityKeys: readonly Buffer[]): Treatment | undefined {
    for (const key of identityKeys) {
      if (reader.holds(key)) return this.passValue('drop');
    }
    const isPart = reader.holds(PART);
    const mark = MARKS.find(([key]) => reader.holds(key))?.[1];
    const kind = reader.next();
    reader.skipItems(kind, 1);
    const part = isPart && kind === Kind.Integer ? Number(reader.number()) : 0;
    if (part > 0 && part <= MAX_PART) this.flags |= part << RecordFlag.PartShift;
    else if (mark && kind === Kind.Boolean && reader.marker === TRUE) this.flags |= mark;
    else return 'keep';
    return undefined;
  }

  private passValue(treatment: Treatment): Treatment {
    reader.skip(1);
    return treatment;
  }

  private nextIsText(): boolean {
    const kind = reader.next();
    reader.skipItems(kind, 1);
    return kind === Kind.Text || kind === Kind.Binary;
  }
}
