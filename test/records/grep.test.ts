import { join } from 'node:path';
import { RecordBatch, RecordFlag, section, Stream, type SourceIdentity } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { grepFilter } from '../../plugins/filters/grep.ts';
import { safePattern } from '../../plugins/shared/safe-pattern.ts';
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

test.each([
  ['.*healthz', 'healthz'],
  ['x*y', 'y'],
  ['\\w+@\\w+', '@a'],
])('%s gives its answer on a line of 1 MB', (source, ending) => {
  const pattern = safePattern().parse(source);
  const line = 'x'.repeat(1_000_000);
  expect([pattern.test(line), pattern.test(line + ending)]).toEqual([false, true]);
});

test.each([
  '[0-9a-f]{32}',
  '^a{17,40}$',
  '^\\x61{16,}$',
  '^[\\]a]{0,33}?$',
  '^(b|\\w{20})$',
  'a\\{20}|[a{20}]b',
])('the count in %s keeps its meaning', (source) => {
  const pattern = safePattern().parse(source);
  for (const length of [...Array(45).keys(), 1000]) {
    const line = 'a'.repeat(length);
    expect(pattern.test(line), `${length}`).toBe(new RegExp(source).test(line));
  }
});

test('a large count on a group is refused with a way to write it', () => {
  expect(() => safePattern().parse('(ab){32}')).toThrow('write (ab){20} as (ab){16}(ab){4}');
  expect(safePattern().parse('(ab){16}(ab){4}').test('ab'.repeat(20))).toBe(true);
});

test.each(['include', 'exclude'])('with %s, later parts of a line follow its first', async (kind) => {
  const filter = await grepFilter.create(section(grepFilter.options).parse({ [kind]: { log: 'ERROR' } }));
  const [web, db] = ['web', 'db'].map((tag): SourceIdentity => ({ kind: 'file', tag, host: 'h', path: tag }));
  const keeps = (source: SourceIdentity, stream: Stream, part: number, text: string) => {
    const batch = new RecordBatch(64);
    const start = batch.appendText(text);
    const partial = part < 3 ? RecordFlag.Partial : 0;
    batch.push(0, 0, 0, start, batch.length, stream | partial | (part << RecordFlag.PartShift));
    filter.apply(batch, source);
    return batch.count === 1;
  };
  const matching = kind === 'include';
  expect(keeps(web!, Stream.Stdout, 1, 'ERROR')).toBe(matching);
  expect(keeps(web!, Stream.Stderr, 1, 'fine')).toBe(!matching);
  // The first part of this one was judged before a restart.
  for (const text of ['fine', 'ERROR']) expect(keeps(db!, Stream.Stdout, 2, text)).toBe(true);
  for (const part of [2, 3]) {
    expect(keeps(web!, Stream.Stdout, part, 'fine')).toBe(matching);
    expect(keeps(web!, Stream.Stderr, part, 'ERROR')).toBe(!matching);
  }
});
