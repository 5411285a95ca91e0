import { expect, test } from 'vitest';
import { simulate, type Simulation } from './support/simulation.ts';

async function restart(sim: Simulation, whileStopped = () => {}) {
  sim.crash();
  whileStopped();
  await sim.start();
}

function expectEachOnce(sim: Simulation) {
  for (const bucket of sim.buckets) expect(bucket.lines().sort()).toEqual(sim.input.written().sort());
}

const DAMAGE = {
  empty: () => Buffer.alloc(0),
  'zero-filled': (bytes: Buffer) => Buffer.alloc(bytes.length),
  'half-written': (bytes: Buffer) => Buffer.concat([bytes.subarray(0, 40)], bytes.length),
};

test.each(Object.entries(DAMAGE))(
  'starts, warns and loses nothing when a checkpoint is %s',
  async (_name, damage) => {
    for (const names of [['a'], ['b'], ['a', 'b']]) {
      const sim = await simulate([{}]);
      for (let round = 0; round < 2; round++) {
        sim.input.append('app', 5);
        await sim.drain();
      }
      await restart(sim, () => {
        for (const name of names) {
          const file = sim.disk.files.get(`/data/positions.${name}`)!;
          file.cached = damage(file.cached);
        }
      });
      sim.input.append('app', 5);
      await sim.drain();
      expect(sim.messages.join()).toContain('damaged checkpoint');
      expect(new Set(sim.bucket.lines())).toEqual(new Set(sim.input.written()));
      expect(sim.bucket.lines().length).toBeLessThanOrEqual(names.length === 1 ? 20 : 25);
    }
  },
);

test('ships what verifies of a changed and a shortened chunk, and counts the rest once', async () => {
  const sim = await simulate([{}]);
  sim.bucket.fail();
  for (const tag of ['changed', 'shortened']) sim.input.append(tag, 100, 4000);
  await sim.pass(12_000);
  await restart(sim, () => {
    const [first, second] = sim.files().map((path) => sim.disk.files.get(path)!);
    first!.cached[1000]! ^= 1;
    second!.cached = second!.cached.subarray(0, -10);
    sim.bucket.heal();
  });
  await sim.drain();
  const dropped = sim.counters.series('records_dropped');
  expect(dropped).toHaveLength(2);
  for (const { labels, value } of dropped) {
    expect(labels.reason).toBe('damaged');
    expect(value).toBeLessThan(100);
    expect(sim.bucket.lines(labels.source)).toHaveLength(100 - value);
  }
  expect(sim.files('set-aside').filter((path) => path.endsWith('.chunk'))).toHaveLength(2);
  await restart(sim);
  await sim.drain();
  expect(sim.counters.total('records_dropped') + sim.counters.total('records_delivered')).toBe(0);
});

test('damage to an hour that was delivered does not cost the hour that was not', async () => {
  const sim = await simulate([{}]);
  sim.bucket.answer = ({ hourStartMs }) => (hourStartMs > 0 ? Promise.reject(new Error('down')) : undefined);
  sim.input.append('app', 36, 4000, 0);
  sim.input.append('app', 3, 8, 1);
  await sim.until(() => sim.bucket.objects.size > 0);
  sim.disk.files.get(sim.files()[0]!)!.cached[1000]! ^= 1;
  sim.bucket.heal();
  await sim.drain();
  expect(sim.bucket.lines()).toEqual(expect.arrayContaining(sim.input.written().slice(-3)));
  expect(sim.bucket.lines().length + sim.counters.total('records_dropped')).toBe(39);
});

test('pauses when the disk fills halfway through a write, and resumes by itself', async () => {
  const sim = await simulate([{}]);
  sim.input.append('app', 50, 4000);
  sim.disk.full = true;
  sim.input.append('app', 200, 4000);
  await sim.pass(30_000);
  expect(sim.input.unread('app')).toBeGreaterThan(0);
  expect(sim.counters.total('disk_errors')).toBeGreaterThan(0);
  expect(sim.bucket.lines().length).toBeGreaterThan(0);
  expect(sim.disk.refusedWrites.join()).not.toContain('positions');
  sim.disk.full = false;
  await sim.drain();
  expectEachOnce(sim);
});

test('starts on a full disk although damage cannot be set aside', async () => {
  const sim = await simulate([{}]);
  sim.input.append('app', 120, 4000);
  await restart(sim, () => {
    sim.disk.files.get(sim.files()[0]!)!.cached[1000]! ^= 1;
    sim.disk.full = true;
  });
  expect(sim.outcome).toBeUndefined();
  sim.disk.full = false;
  await sim.drain();
  expectEachOnce(sim);
  expect(sim.counters.total('anomalies', { reason: 'torn_chunk' })).toBe(1);
});

test('repeats nothing after a crash between the recoveries of two outputs', async () => {
  const sim = await simulate([{}, {}]);
  sim.input.append('app', 40, 4000);
  sim.input.append('later', 40, 4000);
  await restart(sim, () => (sim.disk.holdSyncs = (path) => path.endsWith('/out1')));
  await sim.pass(5000);
  await restart(sim, () => (sim.disk.holdSyncs = () => false));
  await sim.drain();
  expectEachOnce(sim);
});

test('does not rely on a checkpoint that a crash left unsynced', async () => {
  const sim = await simulate([{}]);
  sim.disk.holdSyncs = (path) => path.includes('positions');
  sim.input.append('app', 3);
  await sim.pass(15_000);
  await restart(sim, () => (sim.disk.holdSyncs = () => false));
  await sim.drain();
  // The delivered chunk's removal reaches the disk, as it may at any time.
  await sim.disk.sync('/data/buffer/out0');
  await restart(sim, () => sim.disk.losePower(sim.random, 0));
  await sim.drain();
  expectEachOnce(sim);
});

test('drains 5,000 chunks after a restart, a few at a time, with fresh logs ahead of most', async () => {
  const sim = await simulate([{ flush_interval: '1s' }]);
  const tags = Array.from({ length: 50 }, (_, index) => `app${index}`);
  sim.bucket.answer = () => new Promise(() => {});
  for (let round = 0; round < 100; round++) {
    for (const tag of tags) sim.input.append(tag);
    for (const { reader } of sim.input.logs.values()) reader!.source.flush();
    await sim.pass(100);
  }
  expect(sim.files()).toHaveLength(5000);
  let mostInFlight = 0;
  await restart(sim, () => {
    sim.bucket.inFlight = 0;
    sim.bucket.answer = () => {
      mostInFlight = Math.max(mostInFlight, sim.bucket.inFlight);
      return new Promise((resolve) => setTimeout(resolve, 100));
    };
  });
  sim.input.append('app0');
  await sim.drain();
  expect(mostInFlight).toBe(16);
  expect(sim.bucket.lines().indexOf(sim.input.written('app0').at(-1)!)).toBeLessThan(500);
  expectEachOnce(sim);
});

test('slows only the source that floods', async () => {
  const sim = await simulate([{ buffer: { max_size: '2MiB' } }]);
  sim.bucket.fail();
  sim.input.append('flood', 2000, 4000);
  for (let second = 0; second < 30; second++) {
    for (let index = 0; index < 20; index++) sim.input.append(`quiet${index}`);
    await sim.pass(1000);
  }
  sim.input.append('new');
  expect([...sim.input.logs.keys()].filter((tag) => sim.input.unread(tag) > 0)).toEqual(['flood']);
  sim.bucket.heal();
  await sim.drain();
  expectEachOnce(sim);
});

test.each(['filesystem', 'memory'])(
  'a full %s buffer pauses reading, and a stalled output holds back no other until then',
  async (type) => {
    const sim = await simulate([{ buffer: { type, max_size: '1MiB' } }, {}]);
    sim.bucket.fail();
    sim.input.append('app', 100, 4000);
    await sim.pass(20_000);
    expect(sim.buckets[1]!.lines()).toHaveLength(100);
    sim.input.append('app', 900, 4000);
    await sim.pass(60_000);
    expect(sim.input.unread('app')).toBeGreaterThan(0);
    expect(sim.status.pausedSources).toBe(1);
    expect(sim.status.bufferBytes).toBeLessThanOrEqual(1024 ** 2);
    sim.bucket.heal();
    await sim.drain();
    expectEachOnce(sim);
  },
);

test.each([
  ['block', true, true],
  ['drop_oldest', false, true],
  ['drop_newest', true, false],
])(
  'a source over its quota with %s has each missing record and byte counted',
  async (overflow, keepsFirst, keepsLast) => {
    const sim = await simulate([{ buffer: { overflow, max_source_size: '256KiB' } }]);
    sim.bucket.fail();
    sim.input.append('flood', 600, 4000);
    sim.input.append('quiet', 5);
    await sim.pass(30_000);
    sim.bucket.heal();
    await sim.drain();
    const arrived = new Set(sim.bucket.lines());
    const written = sim.input.written('flood');
    const missing = sim.input.written().filter((line) => !arrived.has(line));
    const labels = { source: 'flood', reason: overflow };
    expect(sim.counters.total('records_dropped', labels)).toBe(missing.length);
    expect(sim.counters.total('bytes_dropped', labels)).toBe(missing.join('').length + missing.length);
    expect([arrived.has(written[0]!), arrived.has(written.at(-1)!)]).toEqual([keepsFirst, keepsLast]);
  },
);

test('records read equal those delivered, filtered and dropped, for each output', async () => {
  const sim = await simulate(
    ['drop_oldest', 'drop_newest'].map((overflow) => ({ buffer: { overflow, max_source_size: '256KiB' } })),
    { filters: [{ type: 'every-other' }] },
  );
  // Only the first hour of a chunk gets through, so some chunks are dropped half delivered.
  for (const bucket of sim.buckets)
    bucket.answer = ({ id }) => (/-\d$/.test(id) ? Promise.reject(new Error('down')) : undefined);
  for (let round = 0; round < 30; round++) {
    for (const hour of [0, 1]) sim.input.append('app', 20, 4000, hour);
    await sim.pass(10_000);
  }
  for (const bucket of sim.buckets) bucket.answer = () => ({ records: [0], reason: 'unwelcome' });
  await sim.drain();
  sim.buckets.forEach((bucket, index) => {
    const output = `out${index}`;
    const total = (name: Parameters<typeof sim.counters.total>[0]) => sim.counters.total(name, { output });
    expect(
      sim.counters.series('records_dropped').filter(({ labels }) => labels.output === output),
    ).toHaveLength(2);
    expect(total('retries')).toBeGreaterThan(0);
    expect(total('records_delivered')).toBe(bucket.lines().length);
    expect(total('records_delivered') + total('records_filtered') + total('records_dropped')).toBe(1200);
  });
});

test('routes by match, and counts tags that match no output', async () => {
  const sim = await simulate([{ match: 'kube.*' }, { match: '*.db' }]);
  for (const tag of ['kube.web', 'kube.db', 'stray']) sim.input.append(tag, 2);
  await sim.drain();
  expect(sim.bucket.lines().sort()).toEqual([
    ...sim.input.written('kube.db'),
    ...sim.input.written('kube.web'),
  ]);
  expect(sim.buckets[1]!.lines()).toEqual(sim.input.written('kube.db'));
  expect(sim.counters.total('records_dropped', { source: 'stray', reason: 'no_output' })).toBe(2);
});
