/** Word-sized reads and writes may run this far past the last byte that they need. */
const SLACK_BYTES = 64;
const HUGE_BYTES = 24 * 1024 * 1024;

/** Reusable memory that grows on demand and keeps its content when it does. */
export class ByteArena {
  bytes: Buffer;
  view: DataView;
  length = 0;
  private readonly usualBytes: number;

  constructor(capacityBytes: number) {
    this.usualBytes = capacityBytes + SLACK_BYTES;
    this.bytes = Buffer.allocUnsafeSlow(this.usualBytes);
    this.view = new DataView(this.bytes.buffer);
  }

  /** Empties it, and gives back the memory that something huge has claimed. */
  reset(): void {
    this.length = 0;
    if (this.bytes.length < HUGE_BYTES) return;
    this.bytes = Buffer.allocUnsafeSlow(this.usualBytes);
    this.view = new DataView(this.bytes.buffer);
  }

  /** Makes room after `length`. This may replace `bytes` and `view`; offsets stay valid. */
  reserve(extraBytes: number): void {
    const neededBytes = this.length + extraBytes + SLACK_BYTES;
    if (neededBytes <= this.bytes.length) return;
    const grown = Buffer.allocUnsafeSlow(Math.max(neededBytes, this.bytes.length * 2));
    this.bytes.copy(grown, 0, 0, this.length);
    this.bytes = grown;
    this.view = new DataView(grown.buffer);
  }

  /** Returns the offset at which the bytes were placed. */
  append(source: Buffer, start = 0, end = source.length): number {
    this.reserve(end - start);
    const offset = this.length;
    this.length += source.copy(this.bytes, offset, start, end);
    return offset;
  }

  /** Whether the bytes at two offsets are alike for this length. */
  repeats(earlier: number, later: number, length: number): boolean {
    const { view } = this;
    let done = 0;
    for (; done + 4 <= length; done += 4) {
      if (view.getInt32(earlier + done, true) !== view.getInt32(later + done, true)) return false;
    }
    for (; done < length; done++)
      if (view.getUint8(earlier + done) !== view.getUint8(later + done)) return false;
    return true;
  }

  /** Returns the offset at which the text was placed, as UTF-8. */
  appendText(text: string): number {
    this.reserve(text.length * 3);
    const offset = this.length;
    this.length += this.bytes.write(text, offset);
    return offset;
  }
}

/** Below this, copying by words beats a call into the runtime. */
const NATIVE_COPY_BYTES = 768;

/** Copies to room that has been reserved, and returns the offset after the copy. */
export function copyBytes(
  source: ByteArena,
  start: number,
  end: number,
  target: ByteArena,
  at: number,
): number {
  const length = end - start;
  if (length >= NATIVE_COPY_BYTES) return at + source.bytes.copy(target.bytes, at, start, end);
  const from = source.view;
  const to = target.view;
  for (let done = 0; done < length; done += 16) {
    to.setInt32(at + done, from.getInt32(start + done, true), true);
    to.setInt32(at + done + 4, from.getInt32(start + done + 4, true), true);
    to.setInt32(at + done + 8, from.getInt32(start + done + 8, true), true);
    to.setInt32(at + done + 12, from.getInt32(start + done + 12, true), true);
  }
  return at + length;
}
