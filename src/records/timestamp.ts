import { HOUR_MS } from './batch.ts';

const SHORTEST = '2027-01-04T10:00:00Z'.length;
const MINUTE_LENGTH = '2027-01-04T10:00'.length;
const MAX_FRACTION_DIGITS = 18;
const PLUS = 0x2b;
const MINUS = 0x2d;
const DOT = 0x2e;
const ZERO = 0x30;
const COLON = 0x3a;
const UPPER_Z = 0x5a;

function isDigit(byte: number | undefined): boolean {
  return (byte! - ZERO) >>> 0 < 10;
}

/** 60 is a leap second. */
function isSeconds(tens: number, ones: number): boolean {
  return (tens - ZERO) >>> 0 < 6 ? isDigit(ones) : tens === ZERO + 6 && ones === ZERO;
}

/** Checks RFC 3339 times in place. Neighbouring lines share their minute, so that part is parsed once. */
export class TimestampReader {
  /** The UTC hour, since the epoch, of the last time read. */
  hour = 0;
  private readonly minuteWords = new Int32Array(4);
  private zone = -1;
  private minuteStartSeconds = 0;

  /** Returns the offset after the time that starts here, or -1 if there is none. */
  read(bytes: Buffer, view: DataView, start: number, limit: number): number {
    if (limit - start < SHORTEST) return -1;
    let at = start + MINUTE_LENGTH;
    if (bytes[at] !== COLON || !isSeconds(bytes[at + 1]!, bytes[at + 2]!)) return -1;
    at += 3;
    if (bytes[at] === DOT) {
      const firstDigit = ++at;
      while (at < limit && isDigit(bytes[at])) at++;
      if (at === firstDigit || at === limit || at - firstDigit > MAX_FRACTION_DIGITS) return -1;
    }
    const zoneStart = at;
    let zone = 0;
    if (bytes[at] === UPPER_Z) {
      at += 1;
    } else if ((bytes[at] === PLUS || bytes[at] === MINUS) && at + 6 <= limit) {
      zone = view.getUint32(at) * 65536 + view.getUint16(at + 4);
      at += 6;
    } else {
      return -1;
    }
    const words = this.minuteWords;
    const known =
      zone === this.zone &&
      view.getInt32(start + 12, true) === words[3] &&
      view.getInt32(start + 8, true) === words[2] &&
      view.getInt32(start + 4, true) === words[1] &&
      view.getInt32(start, true) === words[0];
    return known || this.learnMinute(bytes, start, bytes.toString('latin1', zoneStart, at), zone) ? at : -1;
  }

  /** Whole seconds since the epoch of the last time read, which started here. */
  seconds(bytes: Buffer, start: number): number {
    const at = start + MINUTE_LENGTH + 1;
    return this.minuteStartSeconds + (bytes[at]! - ZERO) * 10 + (bytes[at + 1]! - ZERO);
  }

  nanoseconds(bytes: Buffer, start: number): number {
    let at = start + SHORTEST - 1;
    if (bytes[at++] !== DOT) return 0;
    let value = 0;
    for (let digits = 0; digits < 9; digits++)
      value = (value * 10 + (isDigit(bytes[at]) ? bytes[at++]! - ZERO : 0)) | 0;
    return value;
  }

  private learnMinute(bytes: Buffer, start: number, zoneText: string, zone: number): boolean {
    const minute = `${bytes.toString('latin1', start, start + MINUTE_LENGTH)}:00${zoneText}`;
    const timeMs = /^\d{4}-\d\d-\d\dT\d\d:\d\d:00(Z|[+-]\d\d:\d\d)$/.test(minute) ? Date.parse(minute) : NaN;
    if (Number.isNaN(timeMs)) return false;
    this.hour = Math.floor(timeMs / HOUR_MS);
    this.minuteStartSeconds = timeMs / 1000;
    this.zone = zone;
    for (let index = 0; index < 4; index++) this.minuteWords[index] = bytes.readInt32LE(start + index * 4);
    return true;
  }
}
