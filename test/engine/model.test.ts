import assert from 'node:assert/strict';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { Checkpoint } from '../../src/storage/checkpoint.ts';
import { MemoryDisk, type SyncOutcome } from './support/memory-disk.ts';
import { restoreClockAndChance, Simulation } from './support/simulation.ts';

// For a long search: MODEL_RUNS=20000 MODEL_SEED=7 npx vitest run test/engine/model.test.ts
const RUNS = Number(process.env.MODEL_RUNS ?? 200);
const SEED = Number(process.env.MODEL_SEED ?? 1);

function kind<const Type extends string, Fields>(
  weight: number,
  type: Type,
  fields: { [Name in keyof Fields]: fc.Arbitrary<Fields[Name]> },
) {
  return { weight, arbitrary: fc.record(fields).map((values) => ({ type, ...(values as Fields) })) };
}

const which = fc.nat(7);
const step = fc.oneof(
  kind(6, 'write', {
    tag: fc.constantFrom('a', 'b', 'c'),
    count: fc.constantFrom(1, 3, 40),
    bytes: fc.constantFrom(8, 100, 4000),
    hour: fc.nat(2),
  }),
  kind(6, 'wait', { durationMs: fc.constantFrom(100, 500, 1100, 3000) }),
  kind(5, 'sync', { which, outcome: fc.constantFrom<SyncOutcome>('ok', 'ok', 'ok', 'ok', 'drop', 'strand') }),
  kind(5, 'syncs', { count: fc.constantFrom(2, 4, 30) }),
  kind(5, 'answer', { which, outcome: fc.constantFrom('ack', 'ack', 'fail', 'lose ack') }),
  kind(1, 'space', { full: fc.boolean() }),
  kind(1, 'crash', { quickStart: fc.boolean() }),
  kind(1, 'power loss', { quickStart: fc.boolean(), survival: fc.constantFrom(0, 0.5, 0.9) }),
);
const output = fc.record({
  type: fc.constantFrom('filesystem', 'filesystem', 'memory'),
  max_size: fc.constantFrom('64KiB', '16MiB'),
  ordered: fc.boolean(),
});
const scenario = fc.record({
  seed: fc.nat(),
  outputs: fc.array(output, { minLength: 1, maxLength: 2 }),
  steps: fc.array(step, { maxLength: 90, size: 'max' }),
});
type Scenario = typeof scenario extends fc.Arbitrary<infer Value> ? Value : never;

async function play({ seed, outputs, steps }: Scenario) {
  const sim = new Simulation(
    outputs.map(({ ordered, ...buffer }) => ({
      ordered,
      buffer,
      flush_interval: '1s',
      retry: { max_backoff: '2s' },
    })),
    { seed },
  );
  const { disk, input, buckets } = sim;
  const unanswered: ((outcome: string) => void)[] = [];
  const take = <Item>(items: Item[], index: number) => items.splice(index % (items.length || 1), 1)[0];
  const restart = async (quickStart: boolean) => {
    unanswered.length = 0;
    disk.holdSyncs = () => !quickStart;
    await sim.start();
    disk.holdSyncs = () => true;
  };
  for (const bucket of buckets) {
    bucket.answer = async (attempt) => {
      const outcome = await new Promise((resolve) => unanswered.push(resolve));
      if (outcome === 'lose ack') attempt.store();
      if (outcome !== 'ack') throw new Error('no answer');
    };
  }

  await restart(true);
  for (const next of steps) {
    if (next.type === 'write') input.append(next.tag, next.count, next.bytes, next.hour);
    if (next.type === 'sync') take(disk.pendingSyncs, next.which)?.(next.outcome);
    if (next.type === 'answer') take(unanswered, next.which)?.(next.outcome);
    if (next.type === 'space') disk.full = next.full;
    for (let left = next.type === 'syncs' ? next.count : 0; left > 0 && disk.pendingSyncs[0]; left--) {
      disk.pendingSyncs.shift()!('ok');
      await sim.pass(0);
    }
    await sim.pass(next.type === 'wait' ? next.durationMs : 0);
    // An agent that has given up on its disk is started again, as a supervisor would.
    if (next.type === 'crash' || next.type === 'power loss' || sim.outcome !== undefined) {
      sim.crash();
      if (next.type === 'power loss') disk.losePower(sim.random, next.survival);
      await restart('quickStart' in next && next.quickStart);
    }
  }

  disk.full = false;
  disk.holdSyncs = () => false;
  for (const bucket of buckets) bucket.heal();
  for (const complete of disk.pendingSyncs.splice(0)) complete('ok');
  for (const answer of unanswered.splice(0)) answer('ack');
  await sim.pass(3000);
  if (sim.outcome !== undefined) {
    sim.crash();
    await sim.start();
  }
  await sim.drain();

  const written = input.written();
  buckets.forEach((bucket, index) => {
    const lines = bucket.lines();
    const distinct = new Set(lines);
    assert(
      written.every((line) => distinct.has(line)),
      'records were lost',
    );
    assert(distinct.size === written.length, 'records were invented');
    assert(outputs[index]!.type === 'memory' || lines.length === written.length, 'records were repeated');
    for (const { id, gzip } of bucket.attempts) {
      assert(gzip.equals(bucket.objects.get(id)?.gzip ?? gzip), 'a retry had other bytes');
    }
    const total = (name: Parameters<typeof sim.counters.total>[0]) =>
      sim.counters.total(name, { output: `out${index}` });
    assert.equal(total('records_delivered'), total('records_routed') + total('records_recovered'));
  });
  assert.equal(sim.counters.total('records_dropped'), 0);
  assert.deepEqual(sim.files(), []);
}

const property = fc.asyncProperty(scenario, play);

afterEach(() => {
  restoreClockAndChance();
  vi.restoreAllMocks();
});

test(
  'no interleaving of crashes, power losses, disk errors and failed sends loses or repeats a record',
  { timeout: 90_000 + RUNS * 100 },
  async () => {
    await expect(fc.assert(property, { seed: SEED, numRuns: RUNS })).resolves.toBeUndefined();
  },
);

describe('the model catches an engine that', () => {
  async function firstViolation() {
    const { errorInstance } = await fc.check(property, { seed: 1, numRuns: 2000, endOnFailure: true });
    return String(errorInstance);
  }

  function replaceSync(pattern: RegExp, replacement: (sync: () => Promise<void>) => void) {
    const sync = Reflect.get(MemoryDisk.prototype, 'sync');
    vi.spyOn(MemoryDisk.prototype, 'sync').mockImplementation(async function (this: MemoryDisk, path) {
      return pattern.test(path) ? replacement(() => sync.call(this, path)) : sync.call(this, path);
    });
  }

  test('commits a position before its chunk is synced', async () => {
    replaceSync(/\.open$/, (sync) => void sync().catch(() => {}));
    expect(await firstViolation()).toMatch(/records were (lost|repeated)/);
  });

  test('removes a chunk before its checkpoint is saved', async () => {
    vi.spyOn(Checkpoint.prototype, 'whenSaved').mockImplementation((_ticket, callback) => callback());
    expect(await firstViolation()).toMatch(/records were repeated/);
  });

  test('skips the sync of the directory', async () => {
    replaceSync(/buffer\/out\d$/, () => {});
    expect(await firstViolation()).toMatch(/records were (lost|repeated)/);
  });
});
