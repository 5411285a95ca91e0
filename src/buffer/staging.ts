const PAGE_BYTES = 2048;

/** Encoded records that wait for company, since a larger block deflates better and more cheaply. */
export interface Stage {
  readonly pages: number[];
  bytes: number;
  /** Called when the memory is needed elsewhere; it must drain the stage. */
  readonly evict: () => void;
}

/** A fixed amount of memory shared by all stages, so that it does not grow with the number of sources. */
export class StagingPool {
  private readonly memory: Buffer;
  private readonly freePages: number[];
  private readonly stages = new Set<Stage>();

  constructor(capacityBytes: number) {
    const pageCount = Math.ceil(capacityBytes / PAGE_BYTES);
    this.memory = Buffer.allocUnsafeSlow(pageCount * PAGE_BYTES);
    // Low pages go out first, which leaves the rest untouched and so not resident.
    this.freePages = Array.from({ length: pageCount }, (_, index) => pageCount - 1 - index);
  }

  /** Frees a quarter of the pool, fullest stages first, when fewer bytes than these are free. */
  makeRoom(bytes: number): void {
    if (this.freePages.length * PAGE_BYTES >= bytes) return;
    const wantedBytes = Math.max(bytes, this.memory.length / 4);
    for (const stage of [...this.stages].sort((a, b) => b.bytes - a.bytes)) {
      if (this.freePages.length * PAGE_BYTES >= wantedBytes) return;
      stage.evict();
    }
  }

  add(stage: Stage, source: Buffer, start: number, end: number): void {
    this.stages.add(stage);
    while (start < end) {
      const used = stage.bytes % PAGE_BYTES;
      if (used === 0) stage.pages.push(this.freePages.pop()!);
      const count = Math.min(PAGE_BYTES - used, end - start);
      source.copy(this.memory, stage.pages.at(-1)! * PAGE_BYTES + used, start, start + count);
      stage.bytes += count;
      start += count;
    }
  }

  /** Moves the stage's bytes into the target, ending at `end`. Returns where they start. */
  drain(stage: Stage, target: Buffer, end: number): number {
    const start = end - stage.bytes;
    stage.pages.forEach((page, index) => {
      const at = start + index * PAGE_BYTES;
      this.memory.copy(target, at, page * PAGE_BYTES, page * PAGE_BYTES + Math.min(PAGE_BYTES, end - at));
    });
    this.freePages.push(...stage.pages.splice(0));
    stage.bytes = 0;
    this.stages.delete(stage);
    return start;
  }
}
