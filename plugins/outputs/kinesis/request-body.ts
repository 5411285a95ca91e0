import { writeBase64 } from './base64.ts';
import type { Framing, KinesisEntry } from './framing.ts';
import type { StreamAddress } from './options.ts';

/** An entry's JSON punctuation and names, and base64's padding. */
const ENTRY_OVERHEAD_BYTES = 40;

/** Writes PutRecords bodies, into memory that is used again once Kinesis has answered. */
export class RequestBodies {
  private readonly head: string;
  private readonly framing: Framing;
  private readonly spare: ArrayBufferLike[] = [];

  constructor({ name, arn }: StreamAddress, framing: Framing) {
    this.head = `${JSON.stringify({ StreamName: name, StreamARN: arn }).slice(0, -1)},"Records":[`;
    this.framing = framing;
  }

  build(entries: readonly KinesisEntry[]): Buffer {
    const body = this.allocate(
      entries.reduce((sum, { bytes }) => sum + (bytes * 4) / 3 + ENTRY_OVERHEAD_BYTES, this.head.length),
    );
    const view = new DataView(body.buffer);
    let length = body.write(this.head, 'latin1');
    let opening = '{"PartitionKey":"';
    for (const entry of entries) {
      const key = entry.keys.next();
      length += body.write(`${opening}${key}","Data":"`, length, 'latin1');
      length = writeBase64(this.framing.data(entry, key), body, view, length);
      opening = '"},{"PartitionKey":"';
    }
    length += body.write('"}]}', length, 'latin1');
    return body.subarray(0, length);
  }

  /** Only for a body that has been sent in full. After a failure, a socket may still be reading it. */
  reuse(body: Buffer): void {
    this.spare.push(body.buffer);
  }

  private allocate(bytes: number): Buffer {
    const spare = this.spare.pop();
    if (spare && spare.byteLength >= bytes) return Buffer.from(spare);
    return Buffer.allocUnsafeSlow(2 ** Math.ceil(Math.log2(bytes)));
  }
}
