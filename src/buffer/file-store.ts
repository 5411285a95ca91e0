import { join } from 'node:path';
import { errorCode } from '../errors.ts';
import { readWhole, writeWhole, type Disk } from '../storage/disk.ts';
import { readFrames, unbrokenPrefix } from '../storage/frame.ts';
import { groupCommit } from '../storage/group-commit.ts';
import { openFileName, sealedFileName } from './chunk-format.ts';
import { LostWriteError, type ChunkStore, type StoredChunk } from './chunk-store.ts';

/** One file per chunk. No descriptor stays open, so their number does not depend on the backlog. */
export class FileStore implements ChunkStore {
  readonly durable = true;
  readonly directory: string;
  readonly syncDirectory: () => Promise<void>;
  private readonly disk: Disk;
  /** Chunks whose last write or sync failed. */
  private readonly suspect = new Set<string>();
  /** Chunks that have their sealed name while the directory's sync is outstanding. */
  private readonly renamed = new Set<string>();
  /** Open chunks whose name is known to be on disk. */
  private readonly named = new WeakSet<StoredChunk>();

  constructor(disk: Disk, directory: string) {
    this.disk = disk;
    this.directory = directory;
    this.syncDirectory = groupCommit(() => disk.sync(directory));
  }

  append(chunk: StoredChunk, frame: Buffer): void {
    try {
      this.disk.write(this.openPath(chunk), frame, chunk.storedBytes);
    } catch (error) {
      if (chunk.storedBytes > 0) this.suspect.add(chunk.id);
      else this.disk.remove(this.openPath(chunk));
      throw error;
    }
  }

  async sync(chunk: StoredChunk): Promise<void> {
    await this.syncContent(chunk);
    if (!this.named.has(chunk)) await this.syncDirectory();
    this.named.add(chunk);
  }

  async seal(chunk: StoredChunk): Promise<void> {
    if (!this.renamed.has(chunk.id)) {
      await this.syncContent(chunk);
      this.disk.rename(this.openPath(chunk), this.sealedPath(chunk));
      this.renamed.add(chunk.id);
    }
    await this.syncDirectory();
    this.renamed.delete(chunk.id);
  }

  read(chunk: StoredChunk, target: Buffer): Buffer {
    try {
      return this.disk.read(this.sealedPath(chunk), target);
    } catch (error) {
      // A file that someone deleted is a chunk with no frames left, and is counted as such.
      if (errorCode(error) === 'ENOENT') return target.subarray(0, 0);
      throw error;
    }
  }

  remove(chunk: StoredChunk): void {
    this.disk.remove(this.sealedPath(chunk));
  }

  private async syncContent(chunk: StoredChunk): Promise<void> {
    const path = this.openPath(chunk);
    try {
      if (this.suspect.has(chunk.id)) await this.rewrite(chunk, path);
      else await this.disk.sync(path);
      this.suspect.delete(chunk.id);
    } catch (error) {
      this.suspect.add(chunk.id);
      throw errorCode(error) === 'ENOENT' ? new LostWriteError(`${path} was deleted while in use`) : error;
    }
  }

  /** After a failed sync Linux marks the pages clean, so a second sync alone would falsely succeed. */
  private async rewrite(chunk: StoredChunk, path: string): Promise<void> {
    const bytes = readWhole(this.disk, path).subarray(0, chunk.storedBytes);
    if (unbrokenPrefix(readFrames(chunk.id, bytes)).at(-1)?.end !== chunk.storedBytes) {
      throw new LostWriteError(`${path} no longer holds what was written to it`);
    }
    await writeWhole(this.disk, path, bytes);
  }

  private openPath(chunk: StoredChunk): string {
    return join(this.directory, openFileName(chunk.id));
  }

  private sealedPath(chunk: StoredChunk): string {
    return join(this.directory, sealedFileName(chunk));
  }
}
