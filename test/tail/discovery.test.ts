import * as fs from 'node:fs';
import { expect, onTestFinished, test, vi } from 'vitest';
import { append, cri, openFilesIn, POD_LOG, Rig, setUp } from './rig.ts';

const LINK = 'containers/web_shop_app-0123abcd.log';

test('globs, directories and odd names are matched, less the exclusions', () => {
  const { rig, root } = setUp('', {
    paths: ['glob/{a,b}*.txt', 'tree/**/*.log', 'odd/*'],
    exclude: ['*.debug.log', '**/private/**'],
  });
  const wanted = [
    'glob/a1.txt',
    'glob/b.txt',
    'odd/[x] (é) *!.log',
    'odd/back\\slash',
    'tree/.x.log',
    'tree/y/z.log',
  ];
  for (const name of [...wanted, 'glob/c.txt', 'tree/x.debug.log', 'tree/private/x.log'])
    append(`${root}/${name}`, `${name}\n`);
  expect(rig.drain().sort()).toEqual(wanted);
});

test('a directory means its logs, and a name that exists is not a glob', () => {
  const { rig, root } = setUp('', { paths: ['logs', 'a[1].log'] });
  for (const name of ['logs/deep/x.log', 'logs/x.txt', 'a[1].log', 'a1.log'])
    append(`${root}/${name}`, `${name}\n`);
  expect(rig.drain().sort()).toEqual(['a[1].log', 'logs/deep/x.log']);
});

test('files that begin alike, and a very short one, ship at once and separately', () => {
  const { rig, root } = setUp('*.log');
  const banner = '#'.repeat(4096);
  for (const name of ['a', 'b']) append(`${root}/${name}.log`, `${banner}\n${name}\n`);
  append(`${root}/c.log`, 'c\n');
  expect(rig.drain().sort()).toEqual([banner, banner, 'a', 'b', 'c']);
  expect(new Set(rig.records().map(({ tag }) => tag)).size).toBe(3);
});

test.for([[['containers/*.log']], [['containers/*.log', 'pods/*/*/*.log']]])(
  'a link survives slow rotations and its file ships once (%j)',
  ([paths]) => {
    const { rig, root, path } = setUp(POD_LOG, { paths });
    append(path, '');
    fs.mkdirSync(`${root}/containers`);
    fs.symlinkSync(path, `${root}/${LINK}`);
    for (const round of [1, 2]) {
      append(path, cri(`before ${round}`));
      rig.drain();
      fs.renameSync(path, `${path}.20270104-10000${round}`);
      rig.wait(2000);
      append(`${path}.20270104-10000${round}`, cri(`during ${round}`));
      rig.stop();
      rig.wait(2000);
    }
    append(path, cri('after'));
    expect(rig.drain()).toEqual(['before 1', 'during 1', 'before 2', 'during 2', 'after']);
    expect(new Set(rig.records().map(({ tag }) => tag))).toEqual(new Set(['kube.shop.web.app']));
  },
);

test("a container's restarts ship in order", () => {
  const { rig, root } = setUp('pods/*/*/*.log');
  for (const restart of [10, 2, 9])
    append(`${root}/pods/shop_web_uid1/app/${restart}.log`, cri(`run ${restart}`));
  expect(rig.drain()).toEqual(['run 2', 'run 9', 'run 10']);
});

test('start_at end skips what predates the first run, and only that', () => {
  const { rig, root, path } = setUp('app.log', { paths: ['*.log'], start_at: 'end' });
  append(`${path}.1`, 'rotated\n');
  append(path, 'old\nhalf');
  rig.firstUseMs = Date.now() + 1000;
  expect(rig.drain()).toEqual([]);
  rig.stop();
  rig.firstUseMs = fs.statSync(path).birthtimeMs;
  append(path, ' done\n');
  append(`${root}/new.log`, 'new\n');
  expect(rig.drain()).toEqual(['half done', 'new']);
});

test("start_at beginning takes a container's old rotations, but a plain file's only if they match", () => {
  const { rig, root, path } = setUp(POD_LOG, { paths: [POD_LOG, 'a.log', 'b.log*'] });
  append(`${path}.20270104-100000`, cri('pod'));
  for (const name of ['a', 'b']) append(`${root}/${name}.log.1`, `${name}\n`);
  for (const live of [path, `${root}/a.log`, `${root}/b.log`]) append(live, '');
  rig.firstUseMs = Date.now() + 1000;
  expect(rig.drain().sort()).toEqual(['b', 'pod']);
});

test('a file that cannot be opened stops no other, and ships once it can be', () => {
  const { rig, root, path } = setUp('a.log', { paths: ['*.log'] });
  append(path, 'one\n');
  rig.drain();
  // A link to itself fails for root too, unlike a file without permissions.
  fs.renameSync(path, `${root}/aside`);
  fs.symlinkSync(path, path);
  append(`${root}/b.log`, 'other\n');
  expect(rig.drain()).toEqual(['one', 'other']);
  expect(rig.registry!.problems).toEqual([expect.stringContaining(`cannot read ${path}`)]);
  append(`${root}/aside`, 'two\n');
  fs.renameSync(`${root}/aside`, path);
  expect(rig.wait(3000)).toEqual(['one', 'other', 'two']);
  expect(rig.registry!.problems).toEqual([]);
  expect(rig.anomalies).toEqual({ unreadable: 1 });
});

test('pods that vanish leave no position, source or descriptor, and no unfinished line', () => {
  const { rig, root } = setUp('pods/*/*/*.log');
  for (let pod = 0; pod < 20; pod++)
    append(`${root}/pods/shop_web${pod}_uid/app/0.log`, cri('a') + cri('b', 'P'));
  rig.drain();
  expect(rig.positions().size).toBe(20);
  fs.rmSync(`${root}/pods`, { recursive: true });
  rig.drain();
  expect(rig.wait(6000)).toHaveLength(40);
  expect([rig.positions().size, rig.registry!.sources.size, openFilesIn(root)]).toEqual([0, 0, []]);
});

test('a pod that vanished while stopped is a gap, and is then forgotten', () => {
  const { rig, root, path } = setUp();
  append(path, cri('one') + cri('unfinished', 'P'));
  rig.drain();
  rig.stop();
  fs.rmSync(`${root}/pods`, { recursive: true });
  expect(rig.wait(0)).toEqual(['one']);
  expect(rig.anomalies).toHaveProperty('gap');
  expect(rig.skippedBytes).toEqual({ restart: 'unfinished'.length });
  expect(rig.positions().size).toBe(0);
});

test('a directory that appears after the start is read', () => {
  const { rig, root } = setUp('later');
  rig.drain();
  append(`${root}/later/deep/a.log`, 'a\n');
  expect(rig.drain()).toEqual(['a']);
});

test('leading directories that exist are not globs', () => {
  const { rig, root } = setUp('app (prod)/[1]/*.log');
  append(`${root}/app (prod)/[1]/a.log`, 'a\n');
  expect(rig.drain()).toEqual(['a']);
});

test('a leading tilde is the home directory, in paths and exclusions', () => {
  const { root } = setUp();
  vi.stubEnv('HOME', root);
  const rig = new Rig({ paths: ['~/*.log'], exclude: ['~/b.log'] });
  onTestFinished(() => {
    rig.stop();
    vi.unstubAllEnvs();
  });
  for (const name of ['a', 'b']) append(`${root}/${name}.log`, `${name}\n`);
  expect(rig.drain()).toEqual(['a']);
});

test('a file or directory whose name is not UTF-8 is reported', () => {
  const { rig, root } = setUp('**/*.log');
  fs.writeFileSync(Buffer.from(`${root}/caf\xe9.log`, 'latin1'), 'a\n');
  fs.mkdirSync(Buffer.from(`${root}/th\xe9`, 'latin1'));
  rig.drain();
  expect(rig.registry!.problems).toEqual(Array(2).fill(expect.stringContaining('not valid UTF-8')));
});

test('a source keeps its turn until its long line has ended', () => {
  const { rig, path } = setUp();
  append(path, (cri('0123456789'.repeat(1600), 'P').repeat(50) + cri('')).repeat(3));
  rig.poll();
  const [tailed] = rig.registry!.sources.values();
  tailed!.takeTurn(2 ** 20);
  expect(rig.logs()).toHaveLength(1);
  while (tailed!.takeTurn(2 ** 20));
  expect(rig.logs().map((log) => log === '0123456789'.repeat(80_000))).toEqual([true, true, true]);
});
