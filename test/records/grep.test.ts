import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Capture } from '../support/capture.ts';
import { runOnce } from '../support/in-process-agent.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { scratch } from '../support/scratch.ts';

async function filtered(filter: object, lines: [string, 'stdout' | 'stderr'][]) {
  const root = scratch();
  const writer = new ContainerLogWriter({ root, namespace: 'shop', pod: 'web', uid: 'u1', container: 'app' });
  for (const [line, stream] of lines) writer.writeLine(line, stream);
  writer.close();
  const capture = new Capture();
  await runOnce({
    config: {
      data_dir: join(root, 'data'),
      inputs: [{ type: 'tail', paths: [writer.path] }],
      filters: [{ type: 'grep', ...filter }],
      outputs: [{ type: 'capture' }],
    },
    plugins: { outputs: [capture.plugin()] },
  });
  return capture.logs();
}

const LINES: [string, 'stdout' | 'stderr'][] = [
  ['GET /healthz', 'stdout'],
  ['GET /größe', 'stdout'],
  ['GET /broken', 'stderr'],
];

test('exclude removes a record that matches any of its patterns', async () => {
  expect(await filtered({ exclude: { log: 'healthz', stream: 'stderr' } }, LINES)).toEqual(['GET /größe']);
});

test('include keeps a record that matches all of its patterns', async () => {
  expect(await filtered({ include: { log: '^GET /.r', stream: 'out' } }, LINES)).toEqual(['GET /größe']);
});

test('a filter leaves alone the tags that it does not match', async () => {
  expect(await filtered({ match: 'kube.other.*', exclude: { log: 'GET' } }, LINES)).toHaveLength(3);
});

test('a pattern that backtracks without end still gives its answer', async () => {
  const lines: [string, 'stdout'][] = [
    [`${'x'.repeat(50)}!`, 'stdout'],
    ['xxx', 'stdout'],
  ];
  expect(await filtered({ exclude: { log: '^(x+)+$' } }, lines)).toEqual([lines[0]![0]]);
});

test('a pattern that cannot be bounded is refused', async () => {
  await expect(filtered({ exclude: { log: '^(x+)+\\1$' } }, [])).rejects.toThrow('could take unbounded time');
});
