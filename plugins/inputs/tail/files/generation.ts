import { crc32 } from 'node:zlib';
import type { Format, OpenLine } from '../decode/lines.ts';
import { hasChanged, type FileStatus } from './file-status.ts';
import { beginsWith, type Fingerprint, type LogFile } from './log-file.ts';

/** How far one generation has been read, and how to find it again. */
export interface Mark extends Fingerprint {
  readonly inode: FileStatus['inode'];
  readonly birthtimeMs: number;
  /** When it was last seen to be written; 0 if only an archive of it was ever seen. */
  readonly mtimeMs: number;
  readonly format?: Format;
  readonly openLine?: OpenLine;
}

export function startMark({ status, archive }: LogFile): Mark {
  const { inode, birthtimeMs, mtimeMs } = status;
  return {
    inode,
    birthtimeMs,
    mtimeMs: archive ? 0 : mtimeMs,
    headBytes: 0,
    headCrc: 0,
    offset: 0,
    anchorCrc: 0,
  };
}

export function isFileOf(mark: Mark | undefined, status: FileStatus | undefined): boolean {
  return !!mark && mark.inode === status?.inode && mark.birthtimeMs === status.birthtimeMs;
}

/** One stretch of a log between two rotations. It outlives the file that held it, which a copy may replace. */
export class Generation {
  mark: Mark;
  /** Nothing while it is missing, and after it has ended. */
  file: LogFile | undefined;
  /** Set while a file that holds its content has to be found; says what took the last one away. */
  missingSince: 'restart' | 'truncated' | 'abandoned' | undefined;
  /** Its file had a rotated name when it was opened, so it may be a copy that ends before the mark. */
  rotated = false;
  /** Whether a read could find something new. */
  unread = false;
  /** Its archive has been read as far as it goes, and that is not to a proper end. */
  unfinishedArchive = false;
  /** Reading has moved on to the next generation. */
  finished = false;
  /** On the monotonic clock. */
  changedAtMs = performance.now();
  /** The largest size at which the file was known to be this generation. */
  seenBytes: number;

  constructor(mark: Mark) {
    this.mark = mark;
    this.seenBytes = mark.offset;
  }

  get empty(): boolean {
    return this.mark.headBytes === 0;
  }

  get lagBytes(): number {
    return this.file ? Math.max(0, this.seenBytes - this.mark.offset) : 0;
  }

  attach(file: LogFile, rotated: boolean): void {
    this.file = file;
    this.rotated = rotated;
    this.changedAtMs = performance.now();
    this.mark = { ...this.mark, inode: file.status.inode, birthtimeMs: file.status.birthtimeMs };
    this.verifyHead();
    this.unread = !!this.file && !this.empty;
    // An archive that yields nothing yet must not be passed over as an empty file.
    this.unfinishedArchive = this.empty && !!file.archive && !file.archive.complete;
    file.archive?.rest();
  }

  detach(missingSince?: Generation['missingSince']): void {
    this.file?.close();
    this.file = undefined;
    this.missingSince = missingSince;
    this.unread = this.unfinishedArchive = false;
  }

  /** Takes in the file's present status, noticing growth and truncation. */
  observe(status: FileStatus): void {
    const { file } = this;
    if (!file) return;
    const changed = hasChanged(file.status, status);
    const shrank = status.size < file.status.size;
    file.status = status;
    if (!changed) return;
    this.changedAtMs = performance.now();
    if (shrank) this.detach('truncated');
    else this.verifyHead();
    this.unread = !!this.file && !this.empty;
  }

  /** Truncation followed by new writes can leave the size as large as before, but not the first bytes. */
  verifyHead(): void {
    const file = this.file!;
    // An archive's time is when it was compressed, which can be after the next generation's last line.
    const { mtimeMs } = file.archive ? this.mark : file.status;
    const head = file.head();
    if (!beginsWith(head, this.mark)) return this.detach('truncated');
    this.seenBytes = Math.max(this.seenBytes, file.contentBytes);
    if (head.length > this.mark.headBytes || mtimeMs !== this.mark.mtimeMs) {
      this.mark = { ...this.mark, headBytes: head.length, headCrc: crc32(head), mtimeMs };
    }
  }
}
