import {
  appendTime,
  copyBytes,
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
const MAP_32 = 0xdf;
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
  private fieldsStart = 0;
  private fieldCount = 0;
  // A sender's records mostly repeat the same metadata, which then is neither parsed nor encoded again.
  private readonly lastValue = { start: 0, length: 0 };
  private readonly lastFields = { start: 0, length: 0 };

  constructor(batch: RecordBatch, source: SourceIdentity) {
    this.batch = batch;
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
    this.logStart = this.logEnd = this.fieldCount = 0;
    if (!this.readTime()) return reader.skip();
    const recordStart = reader.at;
    const kind = reader.next();
    if (kind === Kind.Map) {
      for (let pairs = reader.count; pairs > 0; pairs--) this.readField();
    } else {
      reader.skipItems(kind, 1);
      this.flags |= RecordFlag.Malformed;
      this.keepField(recordStart, MESSAGE_KEY);
    }
    if (this.fieldCount === 0 && this.flags & RecordFlag.NoLog) this.beginFields();
    const hasFields = this.fieldCount > 0 || (this.flags & RecordFlag.NoLog) !== 0;
    if (hasFields) this.endFields();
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
    this.pushParts(hour, hasFields);
  }

  private pushParts(hour: number, hasFields: boolean): void {
    const { batch, timeStart, timeEnd, logEnd, lastFields } = this;
    const maxBytes = this.identityKeys ? MAX_LINE_BYTES.own : MAX_LINE_BYTES.foreign;
    for (let start = this.logStart, part = 1; ; part++) {
      const end = logEnd - start > maxBytes ? characterBoundary(batch.bytes, start + maxBytes) : logEnd;
      const marks =
        (end < logEnd ? RecordFlag.Partial : 0) |
        (end < logEnd || part > 1 ? part << RecordFlag.PartShift : 0);
      batch.push(timeStart, timeEnd, hour, start, end, this.flags | marks);
      if (hasFields && part === 1) batch.attachFields(lastFields.start, lastFields.start + lastFields.length);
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
    const keyKind = reader.next();
    const isText = keyKind === Kind.Text || keyKind === Kind.Binary;
    reader.skipItems(keyKind, 1);
    if (!(isText ? this.takeKnownField() : this.passValue())) this.keepField(pairStart);
  }

  /** Reads the value after a key. Returns false if it has no place of its own. */
  private takeKnownField(): boolean {
    if (reader.holds(LOG)) {
      if (!this.nextIsText() || (this.flags & RecordFlag.NoLog) === 0) return false;
      this.logStart = reader.start;
      this.logEnd = reader.at;
      this.flags &= ~RecordFlag.NoLog;
    } else if (reader.holds(STREAM)) {
      if (!this.nextIsText() || (this.flags & RecordFlag.StreamMask) !== 0) return false;
      this.flags |= reader.holds(STDOUT) ? Stream.Stdout : reader.holds(STDERR) ? Stream.Stderr : Stream.None;
      return (this.flags & RecordFlag.StreamMask) !== 0;
    } else if (reader.holds(TIME)) {
      if (!this.nextIsText() || (this.flags & RecordFlag.TimeField) !== 0) return false;
      if (timestamps.read(reader.bytes, this.batch.view, reader.start, reader.at) !== reader.at) return false;
      if (!this.identityKeys && !this.spellsEventTime(reader.start)) return false;
      this.timeStart = reader.start;
      this.timeEnd = reader.at;
      this.flags |= RecordFlag.TimeField;
    } else {
      return this.identityKeys ? this.takeOwnField(this.identityKeys) : this.passValue();
    }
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

  private takeOwnField(identityKeys: readonly Buffer[]): boolean {
    for (const key of identityKeys) {
      if (reader.holds(key)) return !this.passValue();
    }
    const isPart = reader.holds(PART);
    const mark = MARKS.find(([key]) => reader.holds(key))?.[1];
    const kind = reader.next();
    reader.skipItems(kind, 1);
    const part = isPart && kind === Kind.Integer ? Number(reader.number()) : 0;
    if (part > 0 && part <= MAX_PART) this.flags |= part << RecordFlag.PartShift;
    else if (mark && kind === Kind.Boolean && reader.marker === TRUE) this.flags |= mark;
    else return false;
    return true;
  }

  private passValue(): false {
    const { at } = reader;
    const last = this.lastValue;
    if (
      last.length > 0 &&
      at + last.length <= reader.end &&
      this.batch.repeats(last.start, at, last.length)
    ) {
      reader.at += last.length;
      return false;
    }
    const kind = reader.next();
    reader.skipItems(kind, 1);
    if (kind === Kind.Map) {
      last.start = at;
      last.length = reader.at - at;
    }
    return false;
  }

  private nextIsText(): boolean {
    const kind = reader.next();
    reader.skipItems(kind, 1);
    return kind === Kind.Text || kind === Kind.Binary;
  }

  private beginFields(): void {
    const { batch } = this;
    batch.reserve(5);
    this.fieldsStart = batch.length;
    batch.bytes[batch.length] = MAP_32;
    batch.length += 5;
  }

  private endFields(): void {
    const { batch, fieldsStart, lastFields } = this;
    const length = batch.length - fieldsStart;
    batch.view.setUint32(fieldsStart + 1, this.fieldCount);
    if (length === lastFields.length && batch.repeats(lastFields.start, fieldsStart, length)) {
      batch.length = fieldsStart;
    } else {
      lastFields.start = fieldsStart;
      lastFields.length = length;
    }
  }

  /** Copies what was read since `start` to the record's other fields. */
  private keepField(start: number, key?: Buffer): void {
    const { batch } = this;
    if (this.fieldCount++ === 0) this.beginFields();
    if (key) batch.append(key);
    batch.reserve(reader.at - start);
    batch.length = copyBytes(batch, start, reader.at, batch, batch.length);
  }
}
