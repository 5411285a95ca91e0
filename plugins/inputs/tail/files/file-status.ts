import { fstatSync, statSync, type Stats } from 'node:fs';
import { errorCode } from 'tailrace/plugin';

export interface FileStatus {
  /** The device is left out on purpose: its number can change across a reboot or a remount. */
  readonly inode: number | string;
  readonly size: number;
  readonly mtimeMs: number;
  readonly birthtimeMs: number;
  readonly deleted: boolean;
}

function toStatus(stats: Stats, exactInode: () => bigint): FileStatus {
  const { ino, size, mtimeMs, birthtimeMs, nlink } = stats;
  // Some filesystems use all 64 bits, which a double would round; the exact call costs more.
  return {
    inode: Number.isSafeInteger(ino) ? ino : String(exactInode()),
    size,
    mtimeMs,
    birthtimeMs,
    deleted: nlink === 0,
  };
}

export function statIfPresent(path: string): Stats | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}

/** Nothing unless the path leads to a regular file. */
export function statusOfPath(path: string): FileStatus | undefined {
  const stats = statIfPresent(path);
  return stats?.isFile() ? toStatus(stats, () => statSync(path, { bigint: true }).ino) : undefined;
}

export function statusOfDescriptor(descriptor: number): FileStatus {
  return toStatus(fstatSync(descriptor), () => fstatSync(descriptor, { bigint: true }).ino);
}

/** Whether the path leads to the file behind standard output or standard error. */
export function isOwnOutput(path: string): boolean {
  const stats = statIfPresent(path);
  return [1, 2]
    .map((descriptor) => fstatSync(descriptor))
    .some(({ dev, ino }) => dev === stats?.dev && ino === stats.ino);
}

export function hasChanged(before: FileStatus, after: FileStatus): boolean {
  return before.size !== after.size || before.mtimeMs !== after.mtimeMs;
}
