import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { PROJECT_ROOT, runCli, spawnCli } from '../support/cli.ts';
import { Random } from '../support/random.ts';
import { scratch } from '../support/scratch.ts';
import { linesIn, s3Output, site, startStub } from './support/site.ts';

const TYPES = ['filesystem', 'memory'];
const UNAVAILABLE = () => ({ type: 'error', status: 503, code: 'SlowDown' }) as const;

async function shipOnce(config: string) {
  const { status, stderr } = await runCli(['run', '-c', config, '--once']);
  expect(status, stderr).toBe(0);
}

test.each(TYPES)(
  'SIGKILL at each stage loses nothing from a %s buffer with two outputs at different positions',
  async (type) => {
    const [ahead, behind] = [await startStub(), await startStub()];
    const { config, append, written } = site([
      s3Output(ahead, { name: 'ahead', buffer: { type } }),
      s3Output(behind, { name: 'behind', buffer: { type }, flush_interval: '1h' }),
    ]);
    behind.injectFault = UNAVAILABLE;
    for (const stage of ['sending', 'stored', 'acknowledged']) {
      const attemptsBefore = ahead.attempts.length;
      append(15_000);
      const agent = spawnCli(['run', '-c', config]);
      ahead.injectFault = async () => {
        if (stage === 'acknowledged') return undefined;
        await agent.kill('SIGKILL');
        return stage === 'sending' ? { type: 'hang' } : undefined;
      };
      await expect.poll(() => ahead.attempts.length).toBeGreaterThan(attemptsBefore);
      if (stage === 'acknowledged')
        await expect.poll(() => new Set(linesIn(ahead)).size).toBe(written.length);
      await agent.kill('SIGKILL');
    }
    ahead.injectFault = behind.injectFault = undefined;
    await shipOnce(config);
    for (const lines of [ahead, behind].map(linesIn))
      expect(type === 'memory' ? [...new Set(lines)] : lines).toEqual(written);
  },
);

test('two agents with one tag never share a key, also after restarts', async () => {
  const stub = await startStub();
  const { config, append, written } = site([s3Output(stub)]);
  const dataDirectories = [scratch(), scratch()];
  for (let round = 0; round < 2; round++) {
    append(10);
    await Promise.all(
      dataDirectories.map((path) => runCli(['run', '-c', config, '--once', '--data-dir', path])),
    );
  }
  expect(linesIn(stub)).toEqual([...written, ...written].sort());
});

test.each(TYPES)('a lost response is retried from a %s buffer with the same key and bytes', async (type) => {
  const stub = await startStub();
  stub.injectFault = ({ attemptNumber }) => (attemptNumber === 1 ? { type: 'store-then-drop' } : undefined);
  const { config, append, written } = site([s3Output(stub, { buffer: { type } })]);
  append(10);
  await shipOnce(config);
  const [first, second] = stub.attempts.map(({ key, body }) => ({ key, body }));
  expect(second).toEqual(first);
  expect(linesIn(stub)).toEqual(written);
});

test.each(TYPES)('SIGTERM during a long backoff delivers a %s buffer', async (type) => {
  const stub = await startStub();
  stub.injectFault = UNAVAILABLE;
  const { config, append, written } = site(
    [s3Output(stub, { buffer: { type }, retry: { min_backoff: '1h', max_backoff: '1h' } })],
    { log_level: 'debug' },
  );
  append(10);
  const agent = spawnCli(['run', '-c', config]);
  await expect.poll(() => agent.output.stderr).toContain('delivery failed');
  stub.injectFault = undefined;
  expect((await agent.kill('SIGTERM')).status).toBe(0);
  expect(linesIn(stub)).toEqual(written);
});

test.each(TYPES)(
  'SIGTERM with the destination down exits, and what a %s buffer held ships after a restart',
  async (type) => {
    const stub = await startStub();
    stub.injectFault = () => ({ type: 'hang' });
    const { config, append, written } = site([s3Output(stub, { buffer: { type } })], {
      shutdown_grace: '100ms',
    });
    append(10);
    const agent = spawnCli(['run', '-c', config]);
    await expect.poll(() => stub.attempts.length).toBeGreaterThan(0);
    expect((await agent.kill('SIGTERM')).status).toBe(0);
    stub.injectFault = undefined;
    await shipOnce(config);
    expect(linesIn(stub)).toEqual(written);
  },
);

test('a data_dir, however long its path, is private and has one agent until that is killed', async () => {
  const stub = await startStub();
  stub.injectFault = () => ({ type: 'hang' });
  const dataDirectory = join(scratch(), 'long'.repeat(process.platform === 'linux' ? 50 : 1));
  const { config, append } = site([s3Output(stub)], { data_dir: dataDirectory });
  append(1);
  const first = spawnCli(['run', '-c', config]);
  await expect.poll(() => stub.attempts.length).toBeGreaterThan(0);
  const second = await runCli(['run', '-c', config, '--once']);
  expect(second.status).not.toBe(0);
  expect(second.stderr).toContain('in use by another agent');
  await first.kill('SIGKILL');
  const names = ['.', ...fs.readdirSync(dataDirectory, { recursive: true, encoding: 'utf8' })];
  expect(names.join()).toContain('.chunk');
  for (const name of names) {
    const status = fs.statSync(join(dataDirectory, name));
    if (!status.isSocket()) expect(status.mode & 0o077, name).toBe(0);
  }
  stub.injectFault = undefined;
  await shipOnce(config);
});

test('a data_dir in a newer format is refused', async () => {
  const { config, document } = site([{ type: 'stdout' }]);
  fs.mkdirSync(document.data_dir);
  fs.writeFileSync(join(document.data_dir, 'format-99'), '');
  for (const command of [
    ['run', '--once'],
    ['buffer', 'ls'],
  ]) {
    const { status, stderr } = await runCli([...command, '-c', config]);
    expect(status).not.toBe(0);
    expect(stderr).toContain('holds format 99');
  }
});

// The mount lives in a namespace of its own, so it vanishes with the process.
function inSmallFilesystem(directory: string, script: string, ...args: string[]) {
  const mounted = `mount -t tmpfs -o size=512k none "$0" && ${script}`;
  return spawnSync('unshare', ['-rm', 'sh', '-c', mounted, directory, ...args], {
    encoding: 'utf8',
    timeout: 80_000,
  });
}

test('ships more than its filesystem holds, through real ENOSPC', ({ skip }) => {
  const [small, destination] = [scratch(), scratch()];
  if (inSmallFilesystem(small, 'true').status !== 0) skip('cannot mount a tmpfs here');
  const { config, append, written } = site([{ type: 'file', path: destination, format: 'raw' }], {
    data_dir: join(small, 'data'),
  });
  const random = new Random(1);
  append(1500, () => random.hex(1000));
  const program = [process.execPath, join(PROJECT_ROOT, 'dist/tailrace.js')];
  const { status, stderr } = inSmallFilesystem(small, 'exec "$@"', ...program, 'run', '-c', config, '--once');
  expect(stderr).toContain('ENOSPC');
  expect(status, stderr).toBe(0);
  const lines = fs
    .readdirSync(destination, { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.gz'))
    .flatMap((name) =>
      gunzipSync(fs.readFileSync(join(destination, name)))
        .toString()
        .split('\n')
        .slice(0, -1),
    );
  expect(lines.sort()).toEqual(written);
});
