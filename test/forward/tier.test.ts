import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { linesOfObjects, readDirectoryObjects } from '../outputs/objects.ts';
import { Capture } from '../support/capture.ts';
import { spawnCli, writeConfig } from '../support/cli.ts';
import { runOnce, startAgent } from '../support/in-process-agent.ts';
import { findFreePort } from '../support/loopback.ts';
import { Random } from '../support/random.ts';
import { scratch } from '../support/scratch.ts';
import { createLineGenerator } from '../support/workload.ts';
import {
  connectSender,
  createNode,
  FAST_RETRY,
  pack,
  packEntries,
  SECONDS,
  startAggregator,
} from './peers.ts';

/** Each folder's content, since chunk ids differ between agents. */
function contentByFolder(directory: string) {
  const folders: Record<string, string> = {};
  for (const [key, gzip] of readDirectoryObjects(directory)) {
    folders[dirname(key)] = (folders[dirname(key)] ?? '') + gunzipSync(gzip).toString('latin1');
  }
  return folders;
}

test.each(['json', 'raw'])(
  'lines that pass through two aggregators have the keys and %s of those sent directly',
  async (format) => {
    const [node, out] = [createNode(), scratch()];
    const cri = [
      '2027-01-04T09:59:59.1Z stdout F "quoted" \xf0\x9f\x9a\x9a \xff',
      '2027-01-04T15:30:00.000000000+05:30 stderr F crlf\r',
      '2027-01-04T10:00:01Z stdout F ',
      `2027-01-04T10:00:02Z stdout F ${'x'.repeat(250)}`,
      'torn',
      '2027-01-04T10:00:03Z stdout P unfinished',
    ];
    node.writer('web').writeBytes(Buffer.from(`${cri.join('\n')}\n`, 'latin1'));
    const id = 'ab'.repeat(32);
    mkdirSync(join(node.root, 'other', id), { recursive: true });
    writeFileSync(
      join(node.root, 'other', id, `${id}-json.log`),
      '{"log":"docker\\n","stream":"stdout","time":"2027-01-04T10:00:00.5Z"}\n',
    );
    writeFileSync(join(node.root, 'other', id, 'plain.log'), 'plain\n');
    const last = await startAggregator({ output: { type: 'file', path: join(out, 'tiered'), format } });
    const middle = await startAggregator({ output: { type: 'forward', servers: `127.0.0.1:${last.port}` } });
    await runOnce({
      config: {
        data_dir: scratch(),
        inputs: [{ ...node.inputs[0], max_line_size: 100, unfinished_timeout: '10ms' }],
        outputs: [
          { type: 'file', path: join(out, 'direct'), format },
          { type: 'forward', servers: `127.0.0.1:${middle.port}` },
        ],
      },
    });
    expect([await middle.stop(), await last.stop()]).toEqual([true, true]);
    expect(Object.keys(contentByFolder(join(out, 'direct'))).length).toBeGreaterThanOrEqual(4);
    expect(contentByFolder(join(out, 'tiered'))).toEqual(contentByFolder(join(out, 'direct')));
  },
);

test("neither a tag nor a claimed source can leave the output's prefix", async () => {
  const out = scratch();
  const aggregator = await startAggregator({
    output: { type: 'file', path: join(out, 'a/b'), prefix: 'logs' },
  });
  const sender = await connectSender(aggregator.port);
  const sources = [
    { kind: 'file', host: '..', path: '/../../../../../../../x' },
    { kind: 'kubernetes', namespace: '../..', pod: '..', uid: '/', container: '..' },
  ];
  for (const tag of ['../../../../../../x', '..', '', 'a\0\n']) sender.send([tag, SECONDS, { log: 'x' }]);
  for (const source of sources)
    sender.send(['t', packEntries(['x']), { tailrace: { source, id: 'a', records: 1 } }]);
  await expect.poll(() => aggregator.counters.total('records_delivered')).toBe(6);
  const keys = [...readDirectoryObjects(out).keys()];
  expect(keys).toEqual(Array(6).fill(expect.stringMatching(/^a\/b\/logs\/[^/]+\/2027-01-04\/10\/[!-~]+$/)));
  expect(readdirSync(out)).toEqual(['a']);
});

test('after a crash that only one output survived, a resend reaches just the other', async () => {
  const [onDisk, inMemory] = [new Capture(), Object.assign(new Capture(), { down: true })];
  const [port, dataDirectory] = [await findFreePort(), scratch()];
  const message = pack([
    't',
    packEntries(['x']),
    { chunk: 'a', tailrace: { source: { kind: 'tag' }, id: 'c1', records: 1 } },
  ]);
  const startAndSend = async () => {
    const agent = startAgent({
      plugins: { outputs: [onDisk.plugin('disk'), inMemory.plugin('memory')] },
      config: {
        data_dir: dataDirectory,
        inputs: [{ type: 'forward', listen: `${port}` }],
        outputs: [
          { type: 'disk', flush_interval: '10ms' },
          { type: 'memory', buffer: { type: 'memory' } },
        ],
      },
    });
    await expect.poll(() => agent.messages.join()).toContain('listening');
    const sender = await connectSender(port);
    sender.socket.write(message);
    return { agent, sender };
  };
  const first = await startAndSend();
  await expect.poll(() => onDisk.logs()).toEqual(['x']);
  await first.agent.stop(0);
  expect(first.sender.acks()).toEqual([]);
  inMemory.down = false;
  const second = await startAndSend();
  await expect.poll(second.sender.acks).toEqual(['a']);
  await second.agent.stop();
  expect([onDisk.logs(), inMemory.logs()]).toEqual([['x'], ['x']]);
});

test.each([1, 2])(
  'killing the node or an aggregator at random loses nothing (%i aggregators)',
  async (count) => {
    const [node, out, random] = [createNode(), scratch(), new Random(count)];
    const ports = [await findFreePort(), await findFreePort()].slice(0, count);
    const configs = [
      writeConfig(scratch(), {
        inputs: node.inputs,
        outputs: [
          {
            type: 'forward',
            servers: ports.map((port) => `127.0.0.1:${port}`),
            flush_interval: '20ms',
            max_message_size: '8KiB',
            ...FAST_RETRY,
          },
        ],
      }),
      ...ports.map((port) =>
        writeConfig(scratch(), {
          inputs: [{ type: 'forward', listen: port }],
          outputs: [{ type: 'file', path: out, flush_interval: '300ms' }],
        }),
      ),
    ];
    const agents = configs.map((config) => spawnCli(['run', '-c', config]));
    const lineOf = createLineGenerator({ seed: 1 });
    const written: string[] = [];
    const writeSome = () => {
      for (let index = 0; index < 60; index++)
        node.writer(`pod-${index % 3}`).writeLine(written[written.push(lineOf(written.length)) - 1]!);
    };
    for (let kill = 0; kill < 9; kill++) {
      const victim = kill % agents.length;
      await expect
        .poll(() => (writeSome(), agents.every(({ output }) => output.stderr.includes('shipping to'))))
        .toBe(true);
      let rounds = 10 + random.below(15);
      await expect.poll(() => (writeSome(), rounds--)).toBe(0);
      await agents[victim]!.kill('SIGKILL');
      agents[victim] = spawnCli(['run', '-c', configs[victim]!]);
    }
    const arrived = () =>
      linesOfObjects([...readDirectoryObjects(out)].filter(([key]) => key.endsWith('.gz'))).map(
        ({ log }) => log,
      );
    await expect.poll(() => new Set(arrived()).size, { interval: 200 }).toBe(written.length);
    for (const agent of agents) await agent.kill('SIGTERM');
    // A second aggregator cannot know what the first had stored, so only a single one promises no repeats.
    if (count === 1) expect(arrived().length).toBe(written.length);
    expect([...new Set(arrived())].sort()).toEqual(written.sort());
  },
);
