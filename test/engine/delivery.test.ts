import { HOUR_MS, OutputClosedError, RefusedError } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { simulate, type Simulation } from './support/simulation.ts';

const after = (delayMs: number) => new Promise<void>((resolve) => setTimeout(resolve, delayMs));

function appendToMany(sim: Simulation, sources: number) {
  for (let index = 0; index < sources; index++) sim.input.append(`app${index}`);
}

test('puts records under the hour of their events', async () => {
  const sim = await simulate([{}]);
  for (const hour of [9, 10, 9]) sim.input.append('app', 1, 8, hour);
  await sim.drain();
  const [first, second, third] = sim.input.written();
  expect(
    [...sim.bucket.objects.values()].map(({ hourStartMs, lines }) => [hourStartMs / HOUR_MS, lines]),
  ).toEqual([
    [9, [first, third]],
    [10, [second]],
  ]);
});

test('an ordered output gets alternating hours in order, as one chunk', async () => {
  const sim = await simulate([{ ordered: true }]);
  for (const hour of [9, 10, 9, 9, 10]) sim.input.append('app', 1, 8, hour);
  await sim.drain();
  expect(sim.bucket.lines()).toEqual(sim.input.written());
  expect(sim.bucket.attempts).toHaveLength(1);
});

test('an output that has closed ends the run, and its chunk waits for the next', async () => {
  const sim = await simulate([{ retry: { max_attempts: 1 } }]);
  sim.bucket.answer = () => Promise.reject(new OutputClosedError('closed'));
  sim.input.append('app');
  await sim.until(() => sim.outcome !== undefined);
  expect(sim.outcome).toBeInstanceOf(OutputClosedError);
  expect(sim.bucket.attempts).toHaveLength(1);
  sim.bucket.heal();
  await sim.start();
  await sim.drain();
  expect(sim.bucket.lines()).toEqual(sim.input.written());
});

test('sets aside a refused record and ships the rest', async () => {
  const sim = await simulate([{}]);
  sim.bucket.answer = () => ({ records: [1], reason: 'too large' });
  sim.input.append('app', 3);
  await sim.drain();
  const labels = { source: 'app', reason: 'refused' };
  expect(sim.bucket.attempts).toHaveLength(1);
  expect(sim.counters.total('records_delivered')).toBe(2);
  expect(sim.counters.total('records_dropped', labels)).toBe(1);
  expect(sim.counters.total('bytes_dropped', labels)).toBe(sim.input.written()[1]!.length + 1);
  expect(sim.files('set-aside')).toHaveLength(2);
});

test('keeps a refused chunk waiting until there is space to set it aside', async () => {
  const sim = await simulate([{}]);
  sim.bucket.answer = () => {
    sim.disk.full = sim.bucket.attempts.length < 3;
    throw new RefusedError('never');
  };
  sim.input.append('app', 3);
  await sim.drain();
  expect(sim.bucket.attempts).toHaveLength(3);
  expect(sim.counters.total('records_dropped', { reason: 'refused' })).toBe(3);
});

test('probes a destination that is down one at a time, with capped and jittered waits, then starts slowly', async () => {
  const sim = await simulate([{ max_in_flight: 8, retry: { max_backoff: '20s' } }]);
  const inFlight: number[] = [];
  let down = true;
  sim.bucket.answer = async () => {
    inFlight.push(sim.bucket.inFlight);
    await after(1000);
    if (down) throw new Error('down');
  };
  appendToMany(sim, 60);
  await sim.pass(900_000);
  const times = sim.bucket.attempts.slice(10).map(({ atMs }) => atMs);
  const waitsMs = times.slice(1).map((atMs, index) => atMs - times[index]! - 1000);
  expect(new Set(inFlight.splice(0))).toEqual(new Set([1]));
  expect(Math.max(...waitsMs)).toBeLessThanOrEqual(20_001);
  expect(Math.max(...waitsMs)).toBeGreaterThan(15_000);
  expect(Math.min(...waitsMs)).toBeLessThan(5000);
  down = false;
  await sim.drain();
  expect(inFlight.indexOf(8)).toBeGreaterThan(10);
  expect(Math.max(...inFlight)).toBe(8);
  expect(sim.bucket.lines()).toHaveLength(60);
});

test('abandons an attempt at its deadline, even if the output ignores the signal', async () => {
  const sim = await simulate([{ timeout: '5s' }]);
  sim.bucket.answer = () => (sim.bucket.attempts.length === 1 ? new Promise(() => {}) : undefined);
  sim.input.append('app');
  await sim.drain();
  const [first, second] = sim.bucket.attempts;
  expect(first!.signal.aborted).toBe(true);
  expect(second!.atMs - first!.atMs).toBeGreaterThanOrEqual(5000);
  expect(sim.bucket.lines()).toEqual(sim.input.written());
});

test.each(['app', 'other'])(
  'a chunk of app that always fails does not stop later ones of %s',
  async (tag) => {
    const sim = await simulate([{}]);
    sim.bucket.answer = ({ lines }) =>
      lines[0]!.startsWith('app 0 ') ? Promise.reject(new Error('no')) : undefined;
    sim.input.append('app');
    await sim.pass(60_000);
    for (let round = 1; round <= 5; round++) {
      sim.input.append(tag);
      await sim.pass(75_000);
      expect(sim.bucket.lines()).toHaveLength(round);
    }
  },
);

test('an ordered output gets each source in order through failures', async () => {
  const sim = await simulate([{ ordered: true, flush_interval: '1s' }]);
  sim.bucket.answer = async () => {
    await after(sim.random.below(3000));
    if (sim.random.below(3) === 0) throw new Error('no');
  };
  for (let round = 0; round < 60; round++) {
    appendToMany(sim, 3);
    await sim.pass(1000);
  }
  await sim.drain();
  expect(sim.counters.total('retries')).toBeGreaterThan(10);
  for (const tag of sim.input.logs.keys()) expect(sim.bucket.lines(tag)).toEqual(sim.input.written(tag));
});

test.each([1, 4])(
  'sets chunks aside after max_attempts of %i, and still sees the outage',
  async (attempts) => {
    const sim = await simulate([{ retry: { max_attempts: attempts } }]);
    sim.bucket.fail();
    appendToMany(sim, 5);
    await sim.drain();
    expect(sim.bucket.attempts).toHaveLength(5 * attempts);
    expect(sim.counters.total('records_dropped', { reason: 'retries_exhausted' })).toBe(5);
    expect(sim.status.down).toBe(true);
  },
);

test('a shutdown does not use up the last attempt', async () => {
  const sim = await simulate([{ retry: { max_attempts: 1 } }]);
  sim.bucket.answer = () => new Promise(() => {});
  sim.input.append('app');
  sim.pipeline.stop(1000);
  await sim.pass(1001);
  expect(sim.outcome).toBe(false);
  expect(sim.files('set-aside')).toEqual([]);
  expect(sim.files()).toHaveLength(1);
});

test('a shutdown ends a long backoff at once', async () => {
  const sim = await simulate([{ retry: { min_backoff: '1h', max_backoff: '1h' } }]);
  sim.bucket.fail();
  sim.input.append('app');
  await sim.until(() => sim.status.down, 60_000);
  sim.bucket.heal();
  sim.pipeline.stop();
  await sim.pass(10);
  expect(sim.outcome).toBe(true);
  expect(sim.bucket.lines()).toEqual(sim.input.written());
});
