const BUDGET_BYTES = 32 * 1024 * 1024;
/** While others wait for memory, the connection whose turn it is must bring this much in this time. */
const MIN_PROGRESS = { bytes: 64 * 1024, withinMs: 3000 };

export interface Receiver {
  /** Its incomplete message, and any that waits for room in the buffer. */
  readonly heldBytes: number;
  readonly blocked: boolean;
  proceed(): void;
  closeAsTooSlow(): void;
}

/**
 * Bounds the memory of all connections' unprocessed messages. Past the budget they finish their messages
 * one at a time, so that some memory is always about to be freed.
 */
export class ReceiveBudget {
  private readonly held = new Map<Receiver, number>();
  private readonly waiting = new Set<Receiver>();
  private totalBytes = 0;
  private turn: { receiver: Receiver; sinceMs: number; sinceBytes: number } | undefined;

  /** Takes in what the receiver holds now, and says whether it may read more. If not, it is told when. */
  admit(receiver: Receiver, finishedMessage: boolean): boolean {
    const { heldBytes, blocked } = receiver;
    if (finishedMessage || blocked || heldBytes === 0) this.release(receiver);
    this.totalBytes += heldBytes - (this.held.get(receiver) ?? 0);
    if (heldBytes > 0) this.held.set(receiver, heldBytes);
    if (blocked) return false;
    if (heldBytes === 0 || this.totalBytes <= BUDGET_BYTES || this.turn?.receiver === receiver) return true;
    this.waiting.add(receiver);
    return false;
  }

  release(receiver: Receiver): void {
    this.totalBytes -= this.held.get(receiver) ?? 0;
    this.held.delete(receiver);
    this.waiting.delete(receiver);
    if (this.turn?.receiver === receiver) this.turn = undefined;
  }

  /** Lets waiting receivers go on, as far as memory allows. */
  grant(): void {
    for (const receiver of this.waiting) {
      const overBudget = this.totalBytes > BUDGET_BYTES;
      // Messages that wait for the buffer free nothing by being joined by more.
      if (overBudget && (this.turn || this.blockedBytes() > BUDGET_BYTES)) return;
      if (overBudget) this.turn = { receiver, sinceMs: performance.now(), sinceBytes: receiver.heldBytes };
      this.waiting.delete(receiver);
      receiver.proceed();
    }
  }

  /** Call regularly. */
  checkProgress(): void {
    const { turn } = this;
    const nowMs = performance.now();
    if (!turn || nowMs - turn.sinceMs < MIN_PROGRESS.withinMs) return;
    const { receiver, sinceBytes } = turn;
    if (this.waiting.size > 0 && receiver.heldBytes - sinceBytes < MIN_PROGRESS.bytes)
      receiver.closeAsTooSlow();
    else this.turn = { receiver, sinceMs: nowMs, sinceBytes: receiver.heldBytes };
  }

  private blockedBytes(): number {
    let bytes = 0;
    for (const [receiver, heldBytes] of this.held) if (receiver.blocked) bytes += heldBytes;
    return bytes;
  }
}
