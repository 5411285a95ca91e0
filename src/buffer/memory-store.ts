import type { ChunkStore, StoredChunk } from './chunk-store.ts';

export class MemoryStore implements ChunkStore {
  readonly durable = false;
  private readonly frames = new Map<string, Buffer[]>();

  append(chunk: StoredChunk, frame: Buffer): void {
    const frames = this.frames.get(chunk.id) ?? [];
    frames.push(frame);
    this.frames.set(chunk.id, frames);
  }

  async sync(): Promise<void> {}

  async seal(): Promise<void> {}

  read(chunk: StoredChunk, target: Buffer): Buffer {
    let length = 0;
    for (const frame of this.frames.get(chunk.id)!) length += frame.copy(target, length);
    return target.subarray(0, length);
  }

  remove(chunk: StoredChunk): void {
    this.frames.delete(chunk.id);
  }
}
