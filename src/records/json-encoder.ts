import { isUtf8 } from 'node:buffer';
import { RecordFlag, type RecordBatch } from './batch.ts';
import type { ByteArena } from './byte-arena.ts';
import { splitRecords, type Encoder, type Encoding } from './encoder.ts';
import type { SourceIdentity } from './identity.ts';
import { escapeJson, MAX_ESCAPE_BYTES } from './json-escape.ts';

/** Field names, punctuation and marks. */
const MAX_OVERHEAD_BYTES = 128;
const MARK_FLAGS = ~(RecordFlag.StreamMask | RecordFlag.CarriageReturn);

/** Constant text as words, since storing a few words is cheaper than a call to copy. */
class Literal {
  readonly length: number;
  private readonly words: Int32Array;

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    const padded = Buffer.alloc(Math.ceil(this.length / 4) * 4);
    padded.write(text);
    this.words = Int32Array.from({ length: padded.length / 4 }, (_, index) => padded.readInt32LE(index * 4));
  }

  writeTo(target: DataView, at: number): number {
    const { words } = this;
    for (let index = 0; index < words.length; index++) target.setInt32(at + index * 4, words[index]!, true);
    return at + this.length;
  }
}

const BEFORE_TIME = new Literal('{"time":"');
const BEFORE_LOG_BY_STREAM = ['', '"stream":"stdout",', '"stream":"stderr",'].map(
  (stream) => new Literal(`",${stream}"log":"`),
);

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
  private readonly constantFields: string;
  private readonly afterLog: Literal;

  constructor(constantFields: string) {
    this.constantFields = constantFields;
    this.afterLog = new Literal(`"${constantFields}}\n`);
  }

  encode(batch: RecordBatch, from: number, to: number, out: ByteArena): number {
    const { view, timeStart, timeEnd, logStart, logEnd, flags } = batch;
    const { afterLog } = this;
    const outStart = out.length;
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
      out.length =
        (recordFlags & MARK_FLAGS) === 0
          ? afterLog.writeTo(target, at)
          : at + out.bytes.write(`"${marks(recordFlags)}${this.constantFields}}\n`, at);
    }
    return replaceInvalidUtf8(out, outStart);
  }
}

function identityFields(source: SourceIdentity): object {
  switch (source.kind) {
    case 'kubernetes':
      return {
        kubernetes: {
          namespace_name: source.namespace,
          pod_name: source.pod,
          pod_id: source.uid,
          container_name: source.container,
        },
      };
    case 'docker':
      return { host: source.host, container_id: source.containerId };
    case 'file':
      return { host: source.host, path: source.path };
  }
}

const anonymousEncoder = new JsonEncoder('');

/** JSON lines for destinations whose keys name the source. */
export const jsonEncoding: Encoding = { name: 'json', encoderFor: () => anonymousEncoder };

/** JSON lines in which every record names its source. */
export const jsonWithIdentityEncoding: Encoding = {
  name: 'json',
  encoderFor: (source) =>
    new JsonEncoder(`,${JSON.stringify({ tag: source.tag, ...identityFields(source) }).slice(1, -1)}`),
};
