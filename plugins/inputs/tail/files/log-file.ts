import { closeSync, constants, openSync, readSync } from 'node:fs';
import { crc32 } from 'node:zlib';
import { Archive } from './archive.ts';
import { descriptors, requireDescriptor } from './descriptors.ts';
import { statusOfDescriptor, type FileStatus } from './file-status.ts';

export const HEAD_BYTES = 1024;
export const ANCHOR_BYTES = 256;
/** An archive that ends early is taken to be still in the making for this long. */
const ARCHIVE_PATIENCE_MS = 60_000;

/** Recognises a file by content, whatever its name, inode or compression has become. */
export interface Fingerprint {
  readonly headBytes: number;
  readonly headCrc: number;
  readonly offset: number;
  /** Of the bytes just before `offset`; it tells apart files that begin alike. */
  readonly anchorCrc: number;
}

const sample = Buffer.allocUnsafeSlow(HEAD_BYTES);

/** An open log file, plain or gzipped. */
export class LogFile {
  /** The name that it was opened by. */
  readonly path: string;
  readonly archive: Archive | undefined;
  status: FileStatus;
  private readonly descriptor: number;

  constructor(path: string) {
    this.path = path;
    requireDescriptor('file');
    // Without O_NONBLOCK, a FIFO put in the file's place would block the whole agent.
    this.descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
    descriptors.open++;
    this.status = statusOfDescriptor(this.descriptor);
    this.archive = path.endsWith('.gz') ? new Archive(this.descriptor) : undefined;
  }

  get contentBytes(): number {
    return this.archive?.estimatedBytes ?? this.status.size;
  }

  /** After a short read: whether this is an archive whose rest may yet be written. */
  get beingCompressed(): boolean {
    const { archive, status } = this;
    return (
      !!archive && !archive.complete && !archive.failure && Date.now() - status.mtimeMs < ARCHIVE_PATIENCE_MS
    );
  }

  currentStatus(): FileStatus {
    return statusOfDescriptor(this.descriptor);
  }

  /** Fills the target from its start. A short count means the end of the file. */
  read(target: Buffer, length: number, offset: number): number {
    return this.archive?.read(target, length, offset) ?? readSync(this.descriptor, target, 0, length, offset);
  }

  /** Valid until the next sample is taken from any file. */
  head(): Buffer {
    return sample.subarray(0, this.read(sample, HEAD_BYTES, 0));
  }

  /** Nothing if the file ends before the offset. */
  anchorCrcAt(offset: number): number | undefined {
    const length = Math.min(ANCHOR_BYTES, offset);
    return this.read(sample, length, offset - length) === length
      ? crc32(sample.subarray(0, length))
      : undefined;
  }

  compare(fingerprint: Fingerprint): 'same' | 'shorter' | 'different' {
    try {
      if (!beginsWith(this.head(), fingerprint)) return 'different';
      const anchorCrc = this.anchorCrcAt(fingerprint.offset);
      if (anchorCrc === undefined) return 'shorter';
      return anchorCrc === fingerprint.anchorCrc ? 'same' : 'different';
    } finally {
      this.archive?.rest();
    }
  }

  /** The fingerprint of a plain file's content up to the offset. */
  fingerprintAt(offset: number): Fingerprint {
    const head = this.head();
    return { headBytes: head.length, headCrc: crc32(head), offset, anchorCrc: this.anchorCrcAt(offset) ?? 0 };
  }

  close(): void {
    descriptors.open--;
    closeSync(this.descriptor);
  }
}

export function beginsWith(head: Buffer, { headBytes, headCrc }: Fingerprint): boolean {
  return head.length >= headBytes && crc32(head.subarray(0, headBytes)) === headCrc;
}
