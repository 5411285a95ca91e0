import { setTimeout as sleep } from 'node:timers/promises';

export interface Pace {
  perSecond: number;
  durationSeconds: number;
  /** How often to wake up and do what has fallen due. */
  tickMs: number;
  /** Called after each wake-up's steps. */
  onTick?: () => void;
}

/** Calls `step` with 0, 1, 2… at a steady rate, catching up after any stall. */
export async function runAtPace(pace: Pace, step: (index: number) => void): Promise<void> {
  const stepCount = Math.ceil(pace.perSecond * pace.durationSeconds);
  const startMs = performance.now();
  for (let index = 0; index < stepCount;) {
    await sleep(pace.tickMs);
    const dueCount = Math.min(stepCount, ((performance.now() - startMs) / 1000) * pace.perSecond);
    while (index < dueCount) step(index++);
    pace.onTick?.();
  }
}
