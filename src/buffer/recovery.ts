import { join } from 'node:path';
import { errorMessage } from '../errors.ts';
import type { SourceIdentity } from '../records/identity.ts';
import type { Checkpoint, Positions } from '../storage/checkpoint.ts';
import { readWhole, writeWhole, type Disk } from '../storage/disk.ts';
import { readFrameHead, readFrames, unbrokenPrefix } from '../storage/frame.ts';
import {
  blocksOf,
  parseFileName,
  sealedFileName,
  sequenceOf,
  summarise,
  type ChunkFrame,
  type ChunkFrameMeta,
  type ChunkSummary,
} from './chunk-format.ts';
import { storedChunk, type StoredChunk } from './chunk-store.ts';
import type { FileStore } from './file-store.ts';
import type { SetAside } from './set-aside.ts';

export interface RecoveredChunk {
  readonly source: SourceIdentity;
  readonly chunk: StoredChunk;
}

export interface RecoveryParts {
  readonly disk: Disk;
  readonly store: FileStore;
  readonly setAside: SetAside;
  readonly checkpoint: Checkpoint;
  /** Told when damage cannot be set aside, which must not keep the agent from starting. */
  readonly onDiskError: (error: unknown) => void;
  readonly onUnreadable: (summary: ChunkSummary, reason: string) => void;
  readonly onDamagedTail: (source: SourceIdentity, id: string) => void;
}

const headBuffer = Buffer.allocUnsafeSlow(4096);

function positionsOf(frames: readonly ChunkFrame[]): Positions {
  return Object.assign({}, ...frames.map((frame) => frame.meta.positions)) as Positions;
}

/** Reads only the first frame's head where it can, so that a large backlog does not delay the start. */
async function recoverSealed(
  parts: RecoveryParts,
  summary: ChunkSummary,
  covered: boolean,
): Promise<RecoveredChunk | undefined> {
  const { disk, store } = parts;
  const path = join(store.directory, sealedFileName(summary));
  try {
    const head = covered && readFrameHead<ChunkFrameMeta>(summary.id, disk.read(path, headBuffer));
    const frames = head ? [head] : readFrames<ChunkFrameMeta>(summary.id, readWhole(disk, path));
    if (!frames[0]) throw new Error('no frame passes its checksum');
    const chunk = storedChunk(summary, store, disk.size(path));
    if (!covered) chunk.positions = positionsOf(frames);
    return { source: frames[0].meta.source, chunk };
  } catch (error) {
    const reason = `damaged: ${errorMessage(error)}`;
    await parts.setAside.keepFile(summary, path, reason).catch(parts.onDiskError);
    parts.onUnreadable(summary, reason);
    return undefined;
  }
}

/** Seals the frames before the first break. The position goes back to there, so the rest is read again. */
async function recoverOpen(
  parts: RecoveryParts,
  id: string,
  path: string,
): Promise<RecoveredChunk | undefined> {
  const { disk, store } = parts;
  const bytes = readWhole(disk, path);
  const frames = readFrames<ChunkFrameMeta>(id, bytes);
  const kept = unbrokenPrefix(frames);
  const stranded = frames.slice(kept.length);
  if (stranded[0]) {
    const reason = 'stranded: follows damage in an unsealed chunk; read again if the log file still exists';
    await parts.setAside
      .keepBlocks(`${id}-stranded`, stranded[0].meta, blocksOf(stranded), reason)
      .catch(parts.onDiskError);
    parts.onDamagedTail(stranded[0].meta.source, id);
  }
  const last = kept.at(-1);
  if (!last) {
    disk.remove(path);
    return undefined;
  }
  const chunk = storedChunk(summarise(id, blocksOf(kept)), store, last.end);
  chunk.positions = positionsOf(kept);
  // Written again because the last run may have seen a sync fail, which leaves pages clean but unwritten.
  await writeWhole(disk, path, bytes.subarray(0, last.end));
  disk.rename(path, join(store.directory, sealedFileName(chunk)));
  return { source: last.meta.source, chunk };
}

/** Finds an output's chunks, oldest first. Those that the checkpoint does not cover bring their positions. */
export async function recoverChunks(parts: RecoveryParts): Promise<RecoveredChunk[]> {
  const recovered: RecoveredChunk[] = [];
  for (const name of parts.disk.list(parts.store.directory).sort()) {
    const file = parseFileName(name);
    if (!file) continue;
    const found = file.sealed
      ? await recoverSealed(parts, file, parts.checkpoint.covers(sequenceOf(file.id)))
      : await recoverOpen(parts, file.id, join(parts.store.directory, name));
    if (found) recovered.push(found);
  }
  await parts.store.syncDirectory();
  return recovered;
}

/** Takes over the chunks that `tailrace buffer replay` has queued. */
export async function adoptReplayedChunks(
  parts: RecoveryParts,
  directory: string,
): Promise<RecoveredChunk[]> {
  const { disk, store } = parts;
  const names = disk.list(directory).sort();
  const present = new Set(names.length > 0 ? disk.list(store.directory) : []);
  const adopted: RecoveredChunk[] = [];
  for (const name of names) {
    const file = parseFileName(name);
    // The chunk that it was set aside from may still await removal under the same name.
    if (!file || present.has(name)) continue;
    disk.rename(join(directory, name), join(store.directory, name));
    const found = await recoverSealed(parts, file, true);
    if (found) adopted.push(found);
  }
  return adopted;
}
