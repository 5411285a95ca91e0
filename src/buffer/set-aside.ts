import { dirname, join } from 'node:path';
import { writeWhole, type Disk } from '../storage/disk.ts';
import { sumOf, type Block } from './block.ts';
import {
  encodeChunkFrame,
  sealedFileName,
  summarise,
  type ChunkFrameMeta,
  type ChunkSummary,
} from './chunk-format.ts';
import { reasonFileName } from './layout.ts';

/** Keeps chunks that cannot be delivered, each beside a file that says why, for `tailrace buffer`. */
export class SetAside {
  private readonly disk: Disk;
  private readonly directory: string;
  private readonly maxBytes: number;
  /** An overestimate, since operators remove files without telling us. */
  private usedBytes = Infinity;

  constructor(disk: Disk, directory: string, maxBytes: number) {
    this.disk = disk;
    this.directory = directory;
    this.maxBytes = maxBytes;
  }

  async keepBlocks(
    id: string,
    { source, encoding }: Pick<ChunkFrameMeta, 'source' | 'encoding'>,
    blocks: readonly Block[],
    reason: string,
  ): Promise<ChunkSummary> {
    const summary = summarise(id, blocks);
    await this.keepBytes(summary, encodeChunkFrame(id, { source, encoding, positions: {} }, blocks), reason);
    return summary;
  }

  async keepBytes(summary: ChunkSummary, bytes: Buffer, reason: string): Promise<void> {
    this.reserve(bytes.length);
    await this.keep(summary, reason, (path) => writeWhole(this.disk, path, bytes));
  }

  async keepFile(summary: ChunkSummary, from: string, reason: string): Promise<void> {
    await this.keep(summary, reason, async (path) => this.disk.rename(from, path));
  }

  private async keep(
    summary: ChunkSummary,
    reason: string,
    place: (path: string) => Promise<void>,
  ): Promise<void> {
    this.disk.makeDirectory(this.directory);
    await writeWhole(this.disk, join(this.directory, reasonFileName(summary.id)), Buffer.from(reason));
    await place(join(this.directory, sealedFileName(summary)));
    const area = dirname(this.directory);
    for (const directory of [this.directory, area, dirname(area)]) await this.disk.sync(directory);
  }

  private reserve(bytes: number): void {
    if (this.usedBytes >= this.maxBytes) {
      this.usedBytes = sumOf(this.disk.list(this.directory), (name) =>
        this.disk.size(join(this.directory, name)),
      );
    }
    if (this.usedBytes >= this.maxBytes) {
      throw new Error(
        `${this.directory} is full. Replay its chunks with "tailrace buffer replay", or delete them`,
      );
    }
    this.usedBytes += bytes;
  }
}
