import fs from 'node:fs';
import { join } from 'node:path';
import { RefusedError } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { Capture } from '../support/capture.ts';
import { runCli } from '../support/cli.ts';
import { runOnce, startAgent } from '../support/in-process-agent.ts';
import { site } from './support/site.ts';

function prepare() {
  const capture = new Capture();
  const { document, append, written } = site([{ type: 'capture', format: 'raw', flush_interval: '20ms' }]);
  append(3);
  const buffer = (...args: string[]) => runCli(['buffer', ...args, '--data-dir', document.data_dir]);
  const list = async () =>
    (await buffer('ls', '--json')).stdout
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line));
  const setup = { config: document, plugins: { outputs: [capture.plugin()] } };
  return { capture, setup, buffer, list, text: `${written.join('\n')}\n` };
}

test('lists and prints a waiting chunk, and then its damage', async () => {
  const { capture, setup, buffer, list, text } = prepare();
  capture.down = true;
  const agent = startAgent(setup);
  await expect.poll(() => capture.attempts).toBeGreaterThan(0);
  const chunks = await list();
  expect(chunks).toMatchObject([{ state: 'waiting', output: 'capture', records: 3 }]);
  await agent.stop(0);
  expect((await buffer('cat', chunks[0].id)).stdout).toBe(text);
  expect((await buffer('cat', 'unknown')).stderr).toContain('no chunk has the id');

  const directory = join(setup.config.data_dir, 'buffer/capture');
  const path = join(directory, fs.readdirSync(directory)[0]!);
  fs.truncateSync(path, fs.statSync(path).size - 1);
  capture.down = false;
  const { counters } = await runOnce(setup);
  expect(counters.total('records_dropped', { reason: 'damaged' })).toBe(3);
  expect((await buffer('ls')).stdout).toMatch(/set-aside.*damaged: 3 of 3 records/);
  expect(await buffer('cat')).toMatchObject({ status: 1, stdout: '' });
  expect(await buffer('replay')).toMatchObject({ status: 1, stderr: expect.stringContaining('is damaged') });
});

test.each(['running', 'stopped'])('replays a refused chunk with the agent %s', async (state) => {
  const { capture, setup, buffer, list, text } = prepare();
  capture.beforeStore = () => Promise.reject(new RefusedError('not today'));
  const agent = startAgent(setup);
  await expect.poll(() => agent.counters.total('records_dropped')).toBe(3);
  if (state === 'stopped') await agent.stop();
  await expect.poll(list).toMatchObject([{ state: 'set-aside', reason: 'refused: not today' }]);
  expect((await buffer('cat')).stdout).toBe(text);
  capture.beforeStore = undefined;
  expect((await buffer('replay')).stdout).toContain('Queued 1 chunk');
  if (state === 'stopped') await runOnce(setup);
  await expect.poll(() => capture.bytes().toString()).toBe(text);
  await agent.stop();
  expect(await list()).toEqual([]);
});
