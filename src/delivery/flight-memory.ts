/**
 * The memory that chunks occupy while in flight. Reusing one region bounds it, where fresh buffers
 * would linger until a full garbage collection. Low addresses go first, so an idle agent touches little.
 */
export class FlightMemory {
  private readonly memory: Buffer;
  /** Sorted by address. */
  private readonly leases: Buffer[] = [];

  constructor(capacityBytes: number) {
    this.memory = Buffer.allocUnsafeSlow(capacityBytes);
  }

  /** Returns nothing until enough has been released. */
  lease(bytes: number): Buffer | undefined {
    // A chunk from a run with a larger size limit must still leave.
    if (bytes > this.memory.length) return Buffer.allocUnsafeSlow(bytes);
    let start = 0;
    for (let index = 0; index <= this.leases.length; index++) {
      const next = this.leases[index];
      if ((next?.byteOffset ?? this.memory.length) - start >= bytes) {
        const lease = this.memory.subarray(start, start + bytes);
        this.leases.splice(index, 0, lease);
        return lease;
      }
      if (next) start = next.byteOffset + next.length;
    }
    return undefined;
  }

  release(lease: Buffer): void {
    const index = this.leases.indexOf(lease);
    if (index >= 0) this.leases.splice(index, 1);
  }
}
