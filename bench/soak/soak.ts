import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TEST_REGION } from '../../test/support/loopback.ts';
import { Minio } from '../../test/support/minio.ts';
import { Random } from '../../test/support/random.ts';
import type { AgentProcess } from '../agents/agent-process.ts';
import type { Job } from '../agents/agent.ts';
import { KUBELET_GLOB } from '../log-files.ts';
import { formatNumber } from '../markdown.ts';
import { Timeline } from '../timeline.ts';
import { BucketAudit } from './bucket-audit.ts';
import type { Checker } from './checker.ts';
import { CrashingAgent } from './crashing-agent.ts';
import { FaultyProxy } from './faulty-proxy.ts';
import { Fleet, type FleetOptions } from './fleet.ts';
import { causeOutages } from './outages.ts';

export interface SoakOptions extends Omit<FleetOptions, 'root'> {
  directory: string;
  flushIntervalSeconds: number;
}

export interface SoakResult {
  checker: Checker;
  eventCounts: Record<string, number>;
  timeline: Timeline;
  /** A failure after the writing ended, which leaves the counts worth showing. */
  drainFailure: unknown;
}

const BUCKET = 'logs';
/** The last quarter has outages but no kills, so that a leak has one long life in which to show. */
const CRASHING_FRACTION = 0.75;
/** A sample of a process that is still loading says nothing about growth. */
const START_UP_MS = 500;
const PROGRESS_INTERVAL_MS = 60_000;
const DRAIN_POLL_MS = 1000;
/** Longer than any retry backoff. Only a run that has lost lines waits this long. */
const DRAIN_PATIENCE_MS = 90_000;

export async function runSoak(options: SoakOptions): Promise<SoakResult> {
  const minio = await Minio.start(BUCKET);
  const proxy = await FaultyProxy.start(minio.port);
  const root = join(options.directory, 'pods');
  const job: Job = {
    input: { type: 'tail', glob: join(root, KUBELET_GLOB), format: 'cri', isWrittenLineByLine: true },
    destination: { type: 's3', endpoint: proxy.endpoint, region: TEST_REGION, bucket: BUCKET },
    encoding: 'json',
    flushIntervalSeconds: options.flushIntervalSeconds,
    stateDirectory: join(options.directory, 'agent'),
  };
  mkdirSync(job.stateDirectory);
  const fleet = new Fleet({ ...options, root });
  const agent = new CrashingAgent(job);
  const timeline = new Timeline(job);

  const progressTimer = setInterval(() => {
    console.error(`${formatNumber(fleet.lineCount)} lines written, ${agent.killCount} kills`);
  }, PROGRESS_INTERVAL_MS);
  const durationMs = options.durationSeconds * 1000;
  const [outageCount] = await Promise.all([
    causeOutages(durationMs, new Random(options.seed, 1), minio, proxy),
    agent.crashRepeatedly(durationMs * CRASHING_FRACTION, new Random(options.seed, 2), () =>
      fleet.rotateOneTwice(),
    ),
    fleet.run(agent.deletableBeforeMs, () => {
      if (agent.uptimeMs > START_UP_MS) timeline.sampleIfDue(agent.process!, fleet.lineCount);
    }),
  ]);
  clearInterval(progressTimer);

  console.error('Checking the bucket');
  const audit = new BucketAudit(minio, BUCKET, fleet.scripts);
  const drainFailure = await drain(agent.process!, audit).catch((error: unknown) => error);
  proxy.close();
  await minio.dispose();

  const eventCounts = {
    'lines written': fleet.lineCount,
    ...fleet.eventCounts(),
    SIGKILLs: agent.killCount,
    outages: outageCount,
    objects: audit.objectCount,
  };
  return { checker: audit.checker, eventCounts, timeline, drainFailure };
}

/** Waits for the last lines, then stops the agent and checks whatever it still had to send. */
async function drain(agent: AgentProcess, audit: BucketAudit): Promise<void> {
  let lastArrivalMs = performance.now();
  while (audit.checker.lostCount > 0 && performance.now() - lastArrivalMs < DRAIN_PATIENCE_MS) {
    await sleep(DRAIN_POLL_MS);
    agent.assertRunning();
    if (await audit.catchUp()) lastArrivalMs = performance.now();
  }
  const lostWhileRunning = audit.checker.lostCount;
  await agent.shutDown();
  await audit.catchUp();
  const rescuedCount = lostWhileRunning - audit.checker.lostCount;
  if (rescuedCount > 0) throw agent.failure(`${rescuedCount} lines were stuck until the agent was stopped`);
}
