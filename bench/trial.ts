import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { AgentProcess } from './agents/agent-process.ts';
import type { Agent, Job } from './agents/agent.ts';
import type { Delivery, Destination, Encoding, StartDestination } from './destinations/destination.ts';
import { Ledger } from './ledger.ts';
import type { Origin } from './origin.ts';
import { Timeline, type Sample } from './timeline.ts';

export interface TrialSetup {
  agent: Agent;
  origin: Origin;
  /** Where the agent's state directory is made. */
  directory: string;
  startDestination: StartDestination;
  /** `json` by default. */
  encoding?: Encoding;
}

export const FLUSH_INTERVAL_SECONDS = 10;

const POLL_INTERVAL_MS = 200;
/** Longer than any flush interval or retry backoff. */
const STALL_TIMEOUT_MS = 120_000;
const QUOTED_DIFFERENCE_COUNT = 3;

/**
 * One agent shipping the lines of one origin. Every agent runs as the daemon that it is in production, and is
 * measured from its start until its last line has arrived.
 */
export class Trial {
  readonly destination: Destination;
  readonly timeline: Timeline;
  private readonly process: AgentProcess;
  private readonly setup: TrialSetup;

  private constructor(setup: TrialSetup, job: Job, destination: Destination) {
    this.destination = destination;
    this.setup = setup;
    this.timeline = new Timeline(job);
    this.process = setup.agent.start(job);
  }

  /** Starts the destination and the agent, runs `body`, and cleans up however that ends. */
  static async run<Result>(setup: TrialSetup, body: (trial: Trial) => Promise<Result>): Promise<Result> {
    const { origin, encoding = 'json' } = setup;
    const destination = await setup.startDestination(encoding);
    const job: Job = {
      input: origin.input,
      destination: destination.address,
      encoding,
      flushIntervalSeconds: FLUSH_INTERVAL_SECONDS,
      stateDirectory: mkdtempSync(join(setup.directory, 'state-')),
    };
    const trial = new Trial(setup, job, destination);
    try {
      return await body(trial);
    } finally {
      await trial.process.kill();
      await destination.stop();
      origin.close();
      rmSync(job.stateDirectory, { recursive: true });
    }
  }

  sample(): Sample {
    return this.timeline.sample(this.process, this.destination.receivedLineCount());
  }

  /** Keeps the timeline going. Anything that takes time calls this regularly. */
  readonly observe = (): void => {
    this.timeline.sampleIfDue(this.process, this.destination.receivedLineCount());
  };

  async wait(seconds: number): Promise<void> {
    for (const endMs = performance.now() + seconds * 1000; performance.now() < endMs;) await this.poll();
  }

  /** Waits until as many lines have arrived as were written, and samples the agent at that moment. */
  async waitForDelivery(): Promise<Sample> {
    const writtenCount = this.setup.origin.ledger.lineCount;
    let progress = { lineCount: 0, atMs: performance.now() };
    while (progress.lineCount < writtenCount) {
      await this.poll();
      const lineCount = this.destination.receivedLineCount();
      if (lineCount > progress.lineCount) progress = { lineCount, atMs: performance.now() };
      if (performance.now() - progress.atMs > STALL_TIMEOUT_MS) {
        throw this.process.failure(`Only ${lineCount} of ${writtenCount} lines arrived`);
      }
    }
    return this.sample();
  }

  /** Stops the agent, then fails unless exactly the written lines arrived, each under its own source. */
  async verify(inspect?: (delivery: Delivery) => void): Promise<void> {
    await this.process.kill();
    const { agent, origin } = this.setup;
    const received = new Ledger();
    for (const delivery of this.destination.deliveries()) {
      for (const line of delivery.lines) {
        received.add(delivery.sourceIndex, agent.applicationLineOf?.(line, origin.input) ?? line);
      }
      inspect?.(delivery);
    }
    const differences = origin.ledger.differencesFrom(received);
    if (differences.length > 0) {
      const examples = differences.slice(0, QUOTED_DIFFERENCE_COUNT).join('; ');
      throw this.process.failure(`${differences.length} sources differ: ${examples}`);
    }
  }

  private async poll(): Promise<void> {
    await sleep(POLL_INTERVAL_MS);
    this.observe();
  }
}
