import { isUtf8 } from 'node:buffer';
import { RecordFlag, type RecordBatch } from './batch.ts';
import { copyBytes, type ByteArena } from './byte-arena.ts';
import { splitRecords, type Encoder, type Encoding } from './encoder.ts';
import { identityFields } from './identity.ts';
import { escapeJson, MAX_ESCAPE_BYTES } from './json-escape.ts';
import { Literal } from './literal.ts';
import { appendJsonFields } from './msgpack/to-json.ts';

/** Field names, punctuation and marks. */
const MAX_OVERHEAD_BYTES = 128;
/** Records with any of these take the longer way. */
const UNUSUAL_FLAGS = ~(RecordFlag.StreamMask | RecordFlag.CarriageReturn | RecordFlag.TimeField);

const BEFORE_TIME = new Literal('{"time":"');
const BEFORE_LOG_BY_STREAM = ['', '"stream":"stdout",', '"stream":"stderr",'].map(
  (stream) => new Literal(`",${stream}"log":"`),
);

const LOG_KEY_BYTES = ',"log":"'.length;
const QUOTE = 0x22;
const MARK_KEYS = ['part', 'partial', 'malformed'].map((key) => Buffer.from(key));

function marks(flags: number): string {
  const part = flags >>> RecordFlag.PartShift;
  return (
    (part > 0 ? `,"part":${part}` : '') +
    (flags & RecordFlag.Partial ? ',"partial":true' : '') +
    (flags & RecordFlag.Malformed ? ',"malformed":true' : '')
  );
}

/** Validating all records at once is nearly free, and the repair cannot disturb the ASCII around them. */
function replaceInvalidUtf8(out: ByteArena, start: number): number {
  const encoded = out.bytes.subarray(start, out.length);
  if (isUtf8(encoded)) return 0;
  const invalidRecords = splitRecords(encoded).filter((record) => !isUtf8(record)).length;
  out.length = start;
  out.appendText(encoded.toString('utf8'));
  return invalidRecords;
}

class JsonEncoder implements Encoder {
  private readonly ending: Literal;
  private readonly afterLog: Literal;
  /** Keys that a sender's own fields must not repeat. */
  private readonly reservedKeys: Buffer[];
  /** Where the last fields lay in the batch, and where their JSON lies in the output. */
  private readonly lastFields = { source: -1, start: 0, end: 0 };

  constructor(constantFields: object) {
    const fields = JSON.stringify(constantFields).slice(1, -1);
    const ending = `${fields && ','}${fields}}\n`;
    this.ending = new Literal(ending);
    this.afterLog = new Literal(`"${ending}`);
    this.reservedKeys = ['time', ...Object.keys(constantFields)].map((key) => Buffer.from(key));
  }

  encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
    const { view, timeStart, timeEnd, logStart, logEnd, flags } = batch;
    const { afterLog } = this;
    const outStart = out.length;
    this.lastFields.source = -1;
    for (let index = from; index < to; index++) {
      const time = timeStart[index]!;
      const timeLength = timeEnd[index]! - time;
      const start = logStart[index]!;
      const end = logEnd[index]!;
      const recordFlags = flags[index]!;
      out.reserve((end - start) * MAX_ESCAPE_BYTES + timeLength + afterLog.length + MAX_OVERHEAD_BYTES);
      const target = out.view;
      let at = BEFORE_TIME.writeTo(target, out.length);
      for (let done = 0; done < timeLength; done += 4) {
        target.setInt32(at + done, view.getInt32(time + done, true), true);
      }
      at = BEFORE_LOG_BY_STREAM[recordFlags & RecordFlag.StreamMask]!.writeTo(target, at + timeLength);
      at = escapeJson(view, start, end, target, at);
      if ((recordFlags & UNUSUAL_FLAGS) === 0) out.length = afterLog.writeTo(target, at);
      else this.endUnusualRecord(batch, index, out, at);
    }
    return replaceInvalidUtf8(out, outStart);
  }

  private appendFields(batch: RecordBatch, source: number, out: ByteArena): void {
    const last = this.lastFields;
    if (source === last.source) {
      out.reserve(last.end - last.start);
      out.length = copyBytes(out, last.start, last.end, out, out.length);
      return;
    }
    last.source = source;
    last.start = out.length;
    appendJsonFields(batch, source, out, this.reservedKeys);
    last.end = out.length;
  }

  private endUnusualRecord(batch: RecordBatch, index: number, out: ByteArena, afterLog: number): void {
    const flags = batch.flags[index]!;
    out.bytes[afterLog] = QUOTE;
    out.length = flags & RecordFlag.NoLog ? afterLog - LOG_KEY_BYTES : afterLog + 1;
    const markText = marks(flags);
    const fields = flags & RecordFlag.Fields ? batch.fieldsStart[index]! : -1;
    if (markText !== '') {
      out.appendText(markText);
      if (fields >= 0) appendJsonFields(batch, fields, out, [...this.reservedKeys, ...MARK_KEYS]);
    } else if (fields >= 0) {
      this.appendFields(batch, fields, out);
    }
    out.reserve(this.ending.length);
    out.length = this.ending.writeTo(out.view, out.length);
  }
}

const anonymousEncoder = new JsonEncoder({});

/** JSON lines for destinations whose keys name the source. */
export const jsonEncoding: Encoding = {
  name: 'json',
  encoderFor: () => anonymousEncoder,
  split: splitRecords,
};

/** JSON lines in which every record names its source. */
export const jsonWithIdentityEncoding: Encoding = {
  ...jsonEncoding,
  encoderFor: (source) => new JsonEncoder({ tag: source.tag, ...identityFields(source) }),
};
