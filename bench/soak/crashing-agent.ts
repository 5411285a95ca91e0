import { setTimeout as sleep } from 'node:timers/promises';
import type { Random } from '../../test/support/random.ts';
import type { AgentProcess } from '../agents/agent-process.ts';
import type { Job } from '../agents/agent.ts';
import { tailrace } from '../agents/tailrace.ts';

/** Covers start-up, discovery and catching up on a slow machine. */
const SETTLING_MARGIN_MS = 5000;
/** Short lives end during start-up, recovery or the first flushes. */
const SHORT_LIFE_MS = { min: 100, max: 3000 };
const DOWNTIME_MS = { min: 100, max: 1500 };
/** Every fourth life outlasts the settling time, so that files can be deleted. */
const LONG_LIFE_PERIOD = 4;
const LONG_LIFE_MAX_FRACTION = 1 / 50;

/** Tailrace, killed with SIGKILL at random and started again. */
export class CrashingAgent {
  killCount = 0;
  /** Undefined while the agent is down. */
  process: AgentProcess | undefined;
  private readonly job: Job;
  private readonly settlingMs: number;
  private startTimeMs = 0;
  private settledBeforeMs = -Infinity;

  constructor(job: Job) {
    this.job = job;
    this.settlingMs = job.flushIntervalSeconds * 1000 + SETTLING_MARGIN_MS;
    this.start();
  }

  /** Zero while the agent is down. */
  get uptimeMs(): number {
    return this.process === undefined ? 0 : performance.now() - this.startTimeMs;
  }

  /** The agent must have secured whatever it then stayed up for a flush interval and a margin to read. */
  readonly deletableBeforeMs = (): number => {
    if (this.uptimeMs >= this.settlingMs) this.settledBeforeMs = performance.now() - this.settlingMs;
    return this.settledBeforeMs;
  };

  /** Leaves the agent running. */
  async crashRepeatedly(durationMs: number, random: Random, onKilled: () => void): Promise<void> {
    const endMs = performance.now() + durationMs;
    for (;;) {
      const isLongLife = this.killCount % LONG_LIFE_PERIOD === LONG_LIFE_PERIOD - 1;
      const lifeMs = isLongLife
        ? this.settlingMs + random.between(0, durationMs * LONG_LIFE_MAX_FRACTION)
        : random.between(SHORT_LIFE_MS.min, SHORT_LIFE_MS.max);
      if (performance.now() + lifeMs > endMs) return;
      await sleep(lifeMs);
      await this.kill();
      onKilled();
      await sleep(random.between(DOWNTIME_MS.min, DOWNTIME_MS.max));
      this.start();
    }
  }

  private start(): void {
    this.process = tailrace.start(this.job);
    this.startTimeMs = performance.now();
  }

  private async kill(): Promise<void> {
    const victim = this.process!;
    this.process = undefined;
    victim.assertRunning();
    await victim.kill();
    this.killCount++;
  }
}
