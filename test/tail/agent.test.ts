import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import * as fs from 'node:fs';
import { watch } from 'chokidar';
import { expect, test, vi } from 'vitest';
import { Capture } from '../support/capture.ts';
import { startAgent } from '../support/in-process-agent.ts';
import { scratch } from '../support/scratch.ts';
import { append, cri, gzip, openFilesIn, POD_LOG } from './rig.ts';

vi.mock('chokidar', async (importOriginal) => {
  const original = await importOriginal<typeof import('chokidar')>();
  return { ...original, watch: vi.fn(original.watch) };
});

type Settings = Record<string, unknown>;

function start(root: string, outputs: [Capture, Settings?][], input: Settings = {}) {
  return startAgent({
    plugins: { outputs: outputs.map(([capture], index) => capture.plugin(`capture${index}`)) },
    config: {
      data_dir: `${root}/data`,
      inputs: [{ type: 'tail', paths: [`${root}/pods/*/*/*.log`], poll_interval: '10ms', ...input }],
      outputs: outputs.map(([, settings], index) => ({
        type: `capture${index}`,
        flush_interval: '100ms',
        ...settings,
      })),
    },
  });
}

function setUp() {
  const root = scratch();
  fs.mkdirSync(`${root}/pods`);
  return { root, path: `${root}/${POD_LOG}`, capture: new Capture() };
}

test('a pod that lives briefly ships with the identity in its path', async () => {
  const { root, path, capture } = setUp();
  const agent = start(root, [[capture, { flush_interval: '10m' }]]);
  await expect.poll(() => agent.messages.join()).toContain('no file matches');
  append(path, cri('a') + cri('b') + cri('c'));
  await expect.poll(() => openFilesIn(path)).toHaveLength(1);
  fs.rmSync(`${root}/pods/shop_web_uid1`, { recursive: true });
  await expect.poll(() => capture.logs()).toEqual(['a', 'b', 'c']);
  const identity = { namespace: 'shop', pod: 'web', uid: 'uid1', container: 'app' };
  expect(capture.sortedObjects()[0]!.source).toMatchObject(identity);
});

test.for([
  ['ENOSPC', 'max_user_watches'],
  ['EMFILE', 'max_user_instances'],
] as const)('polling takes over when watching fails with %s', async ([code, limit]) => {
  const { root, path, capture } = setUp();
  const watcher = Object.assign(new EventEmitter(), { close: async () => {} });
  vi.mocked(watch).mockReturnValueOnce(watcher as never);
  const agent = start(root, [[capture]]);
  await expect.poll(() => agent.messages.join()).toContain('no file matches');
  for (const message of ['first', 'second'])
    watcher.emit('error', Object.assign(new Error(message), { code }));
  append(path, cri('found'));
  await expect.poll(() => capture.logs()).toEqual(['found']);
  expect(agent.messages.filter((message) => message.includes('watch'))).toEqual([
    expect.stringContaining(limit),
  ]);
});

test('an invalid byte is replaced in JSON, kept in raw, and moves no offset', async () => {
  const { root, path, capture } = setUp();
  const raw = new Capture();
  for (const [index, line] of ['a\xffb', 'next'].entries()) {
    append(path, Buffer.from(cri(line), 'latin1'));
    const agent = start(root, [[capture], [raw, { format: 'raw' }]]);
    await expect.poll(() => capture.logs()).toHaveLength(index + 1);
    await agent.stop();
    expect(agent.counters.total('anomalies')).toBe(1 - index);
  }
  expect(capture.logs()).toEqual(['a\ufffdb', 'next']);
  expect(raw.bytes().toString('latin1')).toBe('a\xffb\nnext\n');
});

test.for([
  ['4GiB', false],
  ['0B', true],
] as const)(
  'files deleted during an outage are held up to %s, and the rest counted',
  async ([cap, abandons]) => {
    const { root, path, capture } = setUp();
    const lines = Array.from({ length: 4000 }, () => randomBytes(750).toString('base64'));
    append(path, lines.map((line) => cri(line)).join(''));
    capture.down = true;
    const agent = start(root, [[capture, { buffer: { max_size: '1MiB' } }]], { max_held_size: cap });
    await expect.poll(() => capture.attempts).toBeGreaterThan(0);
    fs.renameSync(path, `${path}.20270104-100000`);
    fs.unlinkSync(`${path}.20270104-100000`);
    append(path, cri('next'));
    const skippedBytes = () => agent.counters.total('bytes_skipped', { reason: 'abandoned' });
    await expect
      .poll(() => (abandons ? skippedBytes() : agent.pipeline.status().heldBytes))
      .toBeGreaterThan(0);
    capture.down = false;
    const expectedCount = lines.length - skippedBytes() / cri(lines[0]!).length;
    await expect.poll(() => capture.logs().length).toBe(expectedCount + 1);
    expect(capture.logs()).toEqual([...lines.slice(0, expectedCount), 'next']);
    expect(openFilesIn(path)).toEqual([path]);
  },
);

test.for(['memory', 'filesystem'])(
  'an output with a %s buffer that lags across a stop misses nothing',
  async (type) => {
    const { root, path, capture: ahead } = setUp();
    const behind = new Capture();
    const outputs: [Capture, Settings?][] = [[ahead], [behind, { buffer: { type } }]];
    const first = start(root, outputs);
    append(path, cri('one') + cri('t', 'P', 'stderr'));
    await expect.poll(() => behind.logs()).toEqual(['one']);
    behind.down = true;
    append(path, cri('wo', 'F', 'stderr') + cri('th', 'P'));
    await expect.poll(() => ahead.logs()).toEqual(['one', 'two']);
    await expect.poll(() => behind.attempts).toBeGreaterThan(1);
    await first.stop(0);
    fs.renameSync(path, `${path}.20270104-100000`);
    gzip(`${path}.20270104-100000`);
    append(path, cri('ree'));
    behind.down = false;
    start(root, outputs);
    for (const capture of [ahead, behind])
      await expect.poll(() => capture.logs().sort()).toEqual(['one', 'three', 'two']);
  },
);
