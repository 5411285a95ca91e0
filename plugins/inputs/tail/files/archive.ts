import { fstatSync, readSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { Gunzip } from 'fflate';

/** Deflate expands up to 1,032 times, so this bounds what one step can inflate to 16 MiB. */
const STEP_BYTES = 16 * 1024;
const TRAILER_BYTES = 8;

const compressed = Buffer.allocUnsafeSlow(STEP_BYTES);

/** Reads a gzip file's content by offset. Reading forward is cheap; going back starts again. */
export class Archive {
  /** Why inflating stopped, if the data is invalid. */
  failure: string | undefined;

  private readonly descriptor: number;
  private inflater: Gunzip | undefined;
  private compressedOffset = 0;
  /** Inflated bytes from `piecesOffset` up to `inflatedBytes`. */
  private pieces: Uint8Array[] = [];
  private piecesOffset = 0;
  private inflatedBytes = 0;
  private memberCrc = 0;
  private memberBytes = 0;

  constructor(descriptor: number) {
    this.descriptor = descriptor;
  }

  /** After a short read: whether the file ended with the trailer that fits what was inflated. */
  get complete(): boolean {
    const trailer = this.trailer();
    return !this.failure && trailer?.crc === this.memberCrc && trailer.bytes === this.memberBytes % 2 ** 32;
  }

  /** Right for a finished file with one member under 4 GiB. */
  get estimatedBytes(): number {
    return Math.max(this.inflatedBytes, this.trailer()?.bytes ?? 0);
  }

  read(target: Buffer, length: number, offset: number): number {
    if (!this.inflater || offset < this.piecesOffset) this.restart();
    do {
      while (this.pieces[0] && this.piecesOffset + this.pieces[0].length <= offset) {
        this.piecesOffset += this.pieces.shift()!.length;
      }
    } while (this.inflatedBytes < offset + length && this.inflateStep());
    let filled = 0;
    let skip = offset - this.piecesOffset;
    for (const piece of this.pieces) {
      const wanted = piece.subarray(skip, skip + length - filled);
      target.set(wanted, filled);
      filled += wanted.length;
      skip = 0;
    }
    return filled;
  }

  /** Frees the inflater's memory until the next read. */
  rest(): void {
    this.inflater = undefined;
    this.pieces = [];
  }

  private restart(): void {
    this.failure = undefined;
    this.pieces = [];
    this.compressedOffset = this.piecesOffset = this.inflatedBytes = this.memberCrc = this.memberBytes = 0;
    this.inflater = new Gunzip((piece) => {
      if (piece.length === 0) return;
      this.pieces.push(piece);
      this.inflatedBytes += piece.length;
      this.memberBytes += piece.length;
      this.memberCrc = crc32(piece, this.memberCrc);
    });
    this.inflater.onmember = () => (this.memberCrc = this.memberBytes = 0);
  }

  private inflateStep(): boolean {
    if (this.failure) return false;
    const count = readSync(this.descriptor, compressed, 0, STEP_BYTES, this.compressedOffset);
    if (count === 0) return false;
    this.compressedOffset += count;
    try {
      // Copied, because the inflater keeps what it has not consumed.
      this.inflater!.push(new Uint8Array(compressed.subarray(0, count)));
    } catch (error) {
      this.failure = (error as Error).message;
    }
    return true;
  }

  private trailer(): { crc: number; bytes: number } | undefined {
    const { size } = fstatSync(this.descriptor);
    if (size < TRAILER_BYTES * 2) return undefined;
    readSync(this.descriptor, compressed, 0, TRAILER_BYTES, size - TRAILER_BYTES);
    return { crc: compressed.readUInt32LE(0), bytes: compressed.readUInt32LE(4) };
  }
}
