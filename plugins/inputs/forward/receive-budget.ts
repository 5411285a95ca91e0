const BUDGET_BYTES = 32 * 1024 * 1024;
/** No one message counts for more, so that it takes several slow senders to use up the budget. */
const MAX_CHARGE_BYTES = BUDGET_BYTES / 4;
/** While others wait for memory, the connection whose turn it is has this long to finish its message. */
const MAX_TURN_MS = 10_000;

export interface Receiver {
  proceed(): void;
  closeAsTooSlow(): void;
}

/**
 * Bounds the memory of all connections' incomplete messages. Past the budget they finish their messages
 * one at a time, so that some memory is always about to be freed.
 */
export class ReceiveBudget {
  private readonly charges = new Map<Receiver, number>();
  private readonly waiting = new Set<Receiver>();
  private totalBytes = 0;
  private turn: { receiver: Receiver; sinceMs: number } | undefined;

  /** Takes in what the receiver has of a message, and says whether it may read more. If not, it is told when. */
  admit(receiver: Receiver, heldBytes: number): boolean {
    if (heldBytes === 0) return true;
    const chargeBytes = Math.min(heldBytes, MAX_CHARGE_BYTES);
    this.totalBytes += chargeBytes - (this.charges.get(receiver) ?? 0);
    this.charges.set(receiver, chargeBytes);
    if (this.totalBytes <= BUDGET_BYTES || this.turn?.receiver === receiver) return true;
    this.waiting.add(receiver);
    return false;
  }

  /** Its message is complete, or it has stopped reading for another reason. */
  release(receiver: Receiver): void {
    this.totalBytes -= this.charges.get(receiver) ?? 0;
    this.charges.delete(receiver);
    this.waiting.delete(receiver);
    if (this.turn?.receiver === receiver) this.turn = undefined;
  }

  /** Lets waiting receivers go on, as far as memory allows. */
  grant(): void {
    for (const receiver of this.waiting) {
      const overBudget = this.totalBytes > BUDGET_BYTES;
      if (overBudget && this.turn) return;
      if (overBudget) this.turn = { receiver, sinceMs: performance.now() };
      this.waiting.delete(receiver);
      receiver.proceed();
    }
  }

  /** Call regularly. */
  checkProgress(): void {
    const { turn } = this;
    if (turn && this.waiting.size > 0 && performance.now() - turn.sinceMs > MAX_TURN_MS)
      turn.receiver.closeAsTooSlow();
  }
}
