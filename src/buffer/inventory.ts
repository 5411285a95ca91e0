import { join } from 'node:path';
import { errorCode } from '../errors.ts';
import { readWhole, realDisk } from '../storage/disk.ts';
import { readFrames } from '../storage/frame.ts';
import { parseFileName, type ChunkFrame, type ChunkFrameMeta, type ChunkSummary } from './chunk-format.ts';
import { AREAS, chunkDirectory, reasonFileName, type Area } from './layout.ts';

/** A chunk file as a command sees it from outside, possibly while the agent is running. */
export interface ChunkFile extends ChunkSummary {
  readonly area: Area;
  readonly output: string;
  readonly directory: string;
  readonly name: string;
  readonly sealed: boolean;
}

export function listChunkFiles(dataDirectory: string): ChunkFile[] {
  return (Object.keys(AREAS) as Area[]).flatMap((area) =>
    realDisk.list(join(dataDirectory, AREAS[area])).flatMap((output) => {
      const directory = chunkDirectory(dataDirectory, area, output);
      return realDisk
        .list(directory)
        .sort()
        .flatMap((name) => {
          const parsed = parseFileName(name);
          return parsed ? [{ ...parsed, area, output, directory, name }] : [];
        });
    }),
  );
}

function readIfPresent(path: string): Buffer | undefined {
  try {
    return readWhole(realDisk, path);
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw error;
  }
}

/** Nothing if the agent has delivered or sealed the chunk since it was listed. */
export function readChunkFile(file: ChunkFile): { frames: ChunkFrame[]; storedBytes: number } | undefined {
  const bytes = readIfPresent(join(file.directory, file.name));
  return bytes && { frames: readFrames<ChunkFrameMeta>(file.id, bytes), storedBytes: bytes.length };
}

export function reasonOf(file: ChunkFile): string | undefined {
  return readIfPresent(join(file.directory, reasonFileName(file.id)))?.toString();
}

/** Moves a set-aside chunk to where the agent looks for replays. */
export function queueForReplay(dataDirectory: string, file: ChunkFile): void {
  const directory = chunkDirectory(dataDirectory, 'replaying', file.output);
  realDisk.makeDirectory(directory);
  realDisk.rename(join(file.directory, file.name), join(directory, file.name));
  realDisk.remove(join(file.directory, reasonFileName(file.id)));
}
