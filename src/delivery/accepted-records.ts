/** Which of a chunk's records a destination has taken. They come mostly in order, so few ranges hold them. */
export class AcceptedRecords {
  /** The start and the end of each range in turn, ascending. Ranges neither overlap nor touch. */
  private readonly edges: number[] = [];

  get ranges(): number {
    return this.edges.length / 2;
  }

  covers(first: number, count: number): boolean {
    const above = this.edgesBelow(first + 1);
    return above % 2 === 1 && this.edges[above]! >= first + count;
  }

  add(first: number, count: number): void {
    const { edges } = this;
    const end = first + count;
    if (edges.at(-1) === first) {
      edges[edges.length - 1] = end;
      return;
    }
    // An odd number of edges below a point puts it inside a range, which then absorbs that end.
    const from = this.edgesBelow(first);
    const to = this.edgesBelow(end + 1);
    edges.splice(from, to - from, ...(from % 2 === 0 ? [first] : []), ...(to % 2 === 0 ? [end] : []));
  }

  private edgesBelow(record: number): number {
    let low = 0;
    for (let high = this.edges.length; low < high;) {
      const middle = (low + high) >>> 1;
      if (this.edges[middle]! < record) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

/** A few megabytes. A chunk itself counts as several ranges. */
const MAX_REMEMBERED_RANGES = 200_000;
const RANGES_PER_CHUNK = 16;

/** Keeps what was accepted of failed chunks until their retry. Forgetting one costs repeats, never a loss. */
export class PartlyDeliveredChunks {
  private readonly chunks = new Map<string, { accepted: AcceptedRecords; ranges: number }>();
  private ranges = 0;

  remember(chunkId: string, accepted: AcceptedRecords): void {
    this.take(chunkId);
    const ranges = accepted.ranges + RANGES_PER_CHUNK;
    this.chunks.set(chunkId, { accepted, ranges });
    this.ranges += ranges;
    while (this.ranges > MAX_REMEMBERED_RANGES) this.take(this.chunks.keys().next().value!);
  }

  take(chunkId: string): AcceptedRecords | undefined {
    const chunk = this.chunks.get(chunkId);
    this.chunks.delete(chunkId);
    this.ranges -= chunk?.ranges ?? 0;
    return chunk?.accepted;
  }
}
