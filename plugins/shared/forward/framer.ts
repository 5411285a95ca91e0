import { ByteArena, Kind, MsgpackReader } from 'tailrace/plugin';

export class OversizeError extends Error {}

const reader = new MsgpackReader();

/** Finds where each MessagePack value of a stream ends, looking at every byte at most once. */
export class Framer {
  private pending: ByteArena | undefined;
  private messageStart = 0;
  private scannedTo = 0;
  /** Values still to come before the message is whole. */
  private valuesLeft = 1;

  get bufferedBytes(): number {
    return this.pending ? this.pending.length - this.messageStart : 0;
  }

  /** What has come of the next message. */
  peek(): Buffer | undefined {
    return this.pending?.bytes.subarray(this.messageStart, this.pending.length);
  }

  push(bytes: Buffer): void {
    const { pending, messageStart } = this;
    if (pending && messageStart > 0) {
      this.pending = new ByteArena(this.bufferedBytes + bytes.length);
      this.pending.append(pending.bytes, messageStart, pending.length);
      this.scannedTo -= messageStart;
      this.messageStart = 0;
    }
    (this.pending ??= new ByteArena(bytes.length)).append(bytes);
  }

  /** The next whole message, if one has come. Throws as soon as its headers show it to be too large. */
  next(maxBytes: number): Buffer | undefined {
    const { pending, messageStart } = this;
    if (!pending) return undefined;
    reader.reset(pending.bytes, this.scannedTo, pending.length);
    while (this.valuesLeft > 0) {
      const kind = reader.nextIfComplete();
      if (kind === Kind.Incomplete) break;
      this.valuesLeft += (kind === Kind.Map ? reader.count * 2 : kind === Kind.Array ? reader.count : 0) - 1;
    }
    this.scannedTo = reader.at;
    const leastEnd = this.valuesLeft === 0 ? reader.at : pending.length + reader.count + this.valuesLeft - 1;
    if (leastEnd - messageStart > maxBytes)
      throw new OversizeError(`a message is larger than ${maxBytes} bytes`);
    if (this.valuesLeft > 0) return undefined;
    const message = pending.bytes.subarray(messageStart, this.scannedTo);
    this.valuesLeft = 1;
    this.messageStart = this.scannedTo;
    if (this.scannedTo === pending.length) {
      this.pending = undefined;
      this.messageStart = this.scannedTo = 0;
    }
    return message;
  }
}
