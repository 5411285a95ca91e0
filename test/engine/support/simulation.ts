import { gunzipSync } from 'node:zlib';
import { pino } from 'pino';
import { defineFilter, defineOutput, rawEncoding, type Chunk, type Refusal } from 'tailrace/plugin';
import { onTestFinished, vi } from 'vitest';
import { describeProblem, validateConfig } from '../../../src/config/validate.ts';
import { Pipeline } from '../../../src/engine/pipeline.ts';
import { Log } from '../../../src/telemetry/log.ts';
import { Random } from '../../support/random.ts';
import { MemoryDisk } from './memory-disk.ts';
import { ScriptedInput } from './scripted-input.ts';

const realSetImmediate = setImmediate;
const realRandom = Math.random;

export interface Attempt extends Omit<Chunk, 'gzip'> {
  lines: string[];
  gzip: Buffer;
  atMs: number;
  signal: AbortSignal;
  store(): void;
}

/** A destination that keeps one object per id, and whose answers a test decides. */
export class Bucket {
  readonly attempts: Attempt[] = [];
  readonly objects = new Map<string, Attempt>();
  inFlight = 0;
  answer: (attempt: Attempt) => Refusal | void | Promise<Refusal | void> = () => {};

  fail() {
    this.answer = () => Promise.reject(new Error('down'));
  }

  heal() {
    this.answer = () => {};
  }

  /** In order of first arrival. */
  lines(tag?: string) {
    const objects = [...this.objects.values()];
    return objects.filter(({ source }) => !tag || source.tag === tag).flatMap(({ lines }) => lines);
  }

  async write(chunk: Chunk, signal: AbortSignal) {
    const attempt: Attempt = {
      ...chunk,
      gzip: Buffer.from(chunk.gzip),
      lines: gunzipSync(chunk.gzip).toString().split('\n').slice(0, -1),
      atMs: performance.now(),
      signal,
      store: () => void this.objects.set(attempt.id, attempt),
    };
    this.attempts.push(attempt);
    this.inFlight++;
    try {
      const refusal = await this.answer(attempt);
      if (refusal) attempt.lines = attempt.lines.filter((_, index) => !refusal.records.includes(index));
      attempt.store();
      return refusal;
    } finally {
      this.inFlight--;
    }
  }
}

const everyOther = defineFilter({
  type: 'every-other',
  description: 'Removes half of the records.',
  options: {},
  create: () => ({ apply: (batch) => batch.retain((index) => index % 2 === 0) }),
});

export type OutputSetup = Record<string, unknown> & { ordered?: boolean };

/** The real pipeline between a scripted input and buckets, on a disk and a clock that the test controls. */
export class Simulation {
  readonly disk = new MemoryDisk();
  readonly input = new ScriptedInput();
  readonly buckets: Bucket[];
  readonly random: Random;
  readonly messages: string[] = [];
  pipeline!: Pipeline;
  /** Whether the buffers were empty, or the error, once the run has ended. */
  outcome: boolean | Error | undefined;
  private readonly config;

  constructor(outputs: OutputSetup[], { seed = 1, filters = [] as object[] } = {}) {
    this.random = new Random(seed);
    this.buckets = outputs.map(() => new Bucket());
    const config = validateConfig(
      {
        data_dir: '/data',
        inputs: [{ type: 'scripted' }],
        filters,
        outputs: outputs.map(({ ordered: _ordered, ...options }, index) => ({
          type: `out${index}`,
          ...options,
        })),
      },
      {
        inputs: [this.input.plugin],
        filters: [everyOther],
        outputs: outputs.map(({ ordered = false }, index) =>
          defineOutput({
            type: `out${index}`,
            description: 'Writes to a bucket in memory.',
            options: {},
            create: () => ({
              encoding: rawEncoding,
              ordered,
              write: (chunk, signal) => this.buckets[index]!.write(chunk, signal),
              close() {},
            }),
          }),
        ),
      },
    );
    if (Array.isArray(config)) throw new Error(config.map(describeProblem).join('\n'));
    this.config = config;
    this.disk.makeDirectory('/data');
    vi.useRealTimers();
    vi.useFakeTimers({ now: Date.UTC(2030, 0, 1, 12) });
    Math.random = () => this.random.between(0, 1);
  }

  get bucket() {
    return this.buckets[0]!;
  }

  get counters() {
    return this.pipeline.counters;
  }

  get status() {
    return this.pipeline.status().outputs[0]!;
  }

  files(area = 'buffer') {
    return [...this.disk.files.keys()].filter((path) => path.startsWith(`/data/${area}/`)).sort();
  }

  async start() {
    const write = (line: string) => void this.messages.push(JSON.parse(line).msg);
    const log = new Log(pino({ level: 'info' }, { write }));
    // Agents in one process share a run id, so only the clock tells their chunks apart.
    vi.advanceTimersByTime(1);
    this.outcome = undefined;
    this.pipeline = new Pipeline(this.config, { log, once: false, disk: this.disk });
    this.pipeline.run().then(
      (empty) => (this.outcome = empty),
      (error: Error) => (this.outcome = error),
    );
    await this.pass(0);
  }

  /** Takes away everything that could wake the pipeline, so that none of its code runs again. */
  crash() {
    const nowMs = Date.now();
    // This also rewinds both clocks.
    vi.clearAllTimers();
    vi.advanceTimersByTime(nowMs - Date.now());
    this.disk.pendingSyncs.length = 0;
    this.input.detach();
  }

  /** Lets time pass, running all that each timer sets off before the next. */
  async pass(durationMs: number) {
    const clock = { done: false };
    await new Promise(realSetImmediate);
    setTimeout(() => (clock.done = true), durationMs);
    while (!clock.done) {
      vi.advanceTimersToNextTimer();
      await new Promise(realSetImmediate);
    }
  }

  async until(condition: () => boolean, stepMs = 1000) {
    for (let steps = 0; !condition(); steps++) {
      if (steps === 2000) throw new Error(`never became true: ${condition.toString()}`);
      await this.pass(stepMs);
    }
  }

  /** Waits until everything is read, delivered and removed. */
  async drain() {
    const { input } = this;
    await this.until(() => [...input.logs.keys()].every((tag) => input.unread(tag) === 0));
    await this.pass(11_000);
    await this.until(() => this.pipeline.status().outputs.every(({ bufferBytes }) => bufferBytes === 0));
    await this.pass(2000);
  }
}

export function restoreClockAndChance() {
  vi.useRealTimers();
  Math.random = realRandom;
}

export async function simulate(...setup: ConstructorParameters<typeof Simulation>) {
  onTestFinished(restoreClockAndChance);
  const simulation = new Simulation(...setup);
  await simulation.start();
  return simulation;
}
