import fs from 'node:fs';
import { promisify } from 'node:util';
import { errorCode } from '../errors.ts';

/**
 * Everything that the engine does to its data directory, so that tests can fail a write or cut the power.
 * Only `sync` waits for the device; the rest meets the page cache, where a thread hop costs more than the call.
 */
export interface Disk {
  makeDirectory(path: string): void;
  /** A missing directory is empty. */
  list(directory: string): string[];
  size(path: string): number;
  /** Fills the target from the file's start and returns the part that was filled. */
  read(path: string, target: Buffer): Buffer;
  /** Creates the file if it is missing. A failed write may leave a part of the bytes. */
  write(path: string, bytes: Buffer, offset: number): void;
  truncate(path: string, length: number): void;
  rename(from: string, to: string): void;
  /** A missing file is no error. */
  remove(path: string): void;
  /** Makes a file's content, or a directory's names, survive a power loss. */
  sync(path: string): Promise<void>;
}

const fsync = promisify(fs.fsync);

function withFile<Result>(path: string, flags: number, use: (descriptor: number) => Result): Result {
  const descriptor = fs.openSync(path, flags, 0o600);
  try {
    return use(descriptor);
  } finally {
    fs.closeSync(descriptor);
  }
}

export const realDisk: Disk = {
  makeDirectory: (path) => void fs.mkdirSync(path, { recursive: true, mode: 0o700 }),
  list: (directory) => (fs.existsSync(directory) ? fs.readdirSync(directory) : []),
  size: (path) => fs.statSync(path).size,
  read: (path, target) =>
    withFile(path, fs.constants.O_RDONLY, (descriptor) => {
      let filled = 0;
      for (let count = -1; count !== 0 && filled < target.length; filled += count) {
        count = fs.readSync(descriptor, target, filled, target.length - filled, filled);
      }
      return target.subarray(0, filled);
    }),
  write: (path, bytes, offset) =>
    withFile(path, fs.constants.O_WRONLY | fs.constants.O_CREAT, (descriptor) => {
      for (let done = 0; done < bytes.length;) {
        done += fs.writeSync(descriptor, bytes, done, bytes.length - done, offset + done);
      }
    }),
  truncate: (path, length) => fs.truncateSync(path, length),
  rename: (from, to) => fs.renameSync(from, to),
  remove(path) {
    try {
      fs.unlinkSync(path);
    } catch (error) {
      if (errorCode(error) !== 'ENOENT') throw error;
    }
  },
  async sync(path) {
    const descriptor = fs.openSync(path, 'r');
    try {
      await fsync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
  },
};

export function readWhole(disk: Disk, path: string): Buffer {
  return disk.read(path, Buffer.allocUnsafe(disk.size(path)));
}

/** Creates or replaces a file's content and syncs it. The caller syncs the directory. */
export async function writeWhole(disk: Disk, path: string, bytes: Buffer): Promise<void> {
  disk.write(path, bytes, 0);
  disk.truncate(path, bytes.length);
  await disk.sync(path);
}
