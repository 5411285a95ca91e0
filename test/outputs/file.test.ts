import { rmSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join, normalize } from 'node:path';
import fc from 'fast-check';
import { section, type Chunk, type SourceIdentity } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { layoutOptions, objectLayout } from '../../plugins/shared/object-layout.ts';
import { runOnce } from '../support/in-process-agent.ts';
import { scratch } from '../support/scratch.ts';
import { deliverySuite } from './delivery-suite.ts';
import { linesOfObjects, readDirectoryObjects } from './objects.ts';

deliverySuite('file', () => {
  const path = join(scratch(), 'out');
  return {
    output: { type: 'file', path },
    received: () => linesOfObjects(readDirectoryObjects(path)),
    // A file where the directory should be fails even for root.
    setFailing: (failing) => (failing ? writeFileSync(path, '') : rmSync(path)),
  };
});

const POD: SourceIdentity = {
  kind: 'kubernetes',
  tag: 'kube.shop.web.app',
  namespace: 'shop',
  pod: 'web',
  uid: 'u1',
  container: 'app',
};

function keyOf(source: SourceIdentity, options = {}, encoding = 'json') {
  const chunk = { id: 'ID', source, encoding, hourStartMs: Date.UTC(2027, 0, 4, 9) } as Chunk;
  return objectLayout(section(layoutOptions).parse(options)).keyOf(chunk);
}

test('the default key is namespace, event hour, pod and container', () => {
  expect(keyOf(POD)).toBe('shop/2027-01-04/09/web_u1/app/ID.json.gz');
  expect(keyOf(POD, { prefix: '/logs/prod/' }, 'raw')).toBe(
    'logs/prod/shop/2027-01-04/09/web_u1/app/ID.log.gz',
  );
  expect(keyOf({ kind: 'file', tag: 't', host: 'vm1', path: '/var/log/my app.log' })).toBe(
    'files/2027-01-04/09/vm1/var/log/my%20app.log/ID.json.gz',
  );
});

test('a key template takes every variable', () => {
  const key = 'y={year}/m={month}/d={day}/{host}/{tag}/{pod}-{uid}-{id}.gz';
  expect(keyOf(POD, { key })).toBe(`y=2027/m=01/d=04/${hostname()}/kube.shop.web.app/web-u1-ID.gz`);
});

test('no name can leave its place in a key or make it too long', () => {
  const name = fc.oneof(
    fc.constantFrom('', '.', '..', '../..', '/', '{id}', 'é'.repeat(300)),
    fc.string({ unit: 'binary' }),
  );
  fc.assert(
    fc.property(name, name, name, (namespace, pod, container) => {
      const key = keyOf({ ...POD, namespace, pod, container }, { prefix: 'p' });
      expect(normalize(key)).toBe(key);
      expect(key).toMatch(/^p\/[^/]{1,200}\/2027-01-04\/09\/[^/]{1,200}\/[^/]{1,200}\/ID\.json\.gz$/);
      expect(key).toMatch(/^[!-~]+$/);
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('a glob that covers the output and the data directory does not read them back', async () => {
  const root = scratch();
  writeFileSync(join(root, 'app.log'), 'only line\n');
  const config = {
    data_dir: join(root, 'data'),
    inputs: [{ type: 'tail', paths: [join(root, '**')] }],
    outputs: [{ type: 'file', path: join(root, 'out') }],
  };
  await runOnce({ config });
  await runOnce({ config });
  expect(linesOfObjects(readDirectoryObjects(join(root, 'out'))).map(({ log }) => log)).toEqual([
    'only line',
  ]);
});
