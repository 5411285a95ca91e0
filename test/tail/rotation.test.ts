import { execFileSync, spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { dirname } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { Directories } from '../../plugins/inputs/tail/files/directories.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { append, cri, docker, gzip, openFilesIn, POD_LOG, setUp, type Rig } from './rig.ts';

const MIB = 2 ** 20;

function numbered(count: number, prefix = 'line') {
  return Array.from({ length: count }, (_, index) => `${prefix} ${index} ${'.'.repeat(100)}`);
}

function kubelet(root: string) {
  const identity = { namespace: 'shop', pod: 'web', uid: 'uid1', container: 'app' };
  return new ContainerLogWriter({ root: `${root}/pods`, ...identity });
}

const ABSENCES = ['stopped', 'paused', 'between two polls'] as const;
const GLOBS = ['', '*'] as const;
const CASES = ABSENCES.flatMap((absence) => GLOBS.map((glob) => [absence, glob] as const));

/** Leaves a generation half read, then rotates three times without reading. */
function expectCatchUp(rig: Rig, absence: string, write: (line: string) => void, rotate: () => void) {
  const lines = numbered(10);
  write(lines[0]!);
  rig.drain();
  if (absence === 'stopped') rig.stop();
  for (const [index, line] of lines.slice(1, -1).entries()) {
    write(line);
    if (absence === 'paused') rig.poll();
    if (index % 2 === 1 && index < 6) rotate();
  }
  rig.drain();
  rotate();
  write(lines.at(-1)!);
  rig.drain();
  rig.stop();
  expect(rig.drain()).toEqual(lines);
  expect(rig.anomalies).toEqual({});
}

test.for(CASES)("the kubelet's rotations ship once, oldest first (%s, 0.log%s)", ([absence, glob]) => {
  const { rig, root } = setUp(POD_LOG + glob);
  const writer = kubelet(root);
  expectCatchUp(
    rig,
    absence,
    (line) => writer.writeLine(line),
    () => writer.rotate(),
  );
  writer.close();
});

describe.for([false, true])("Docker's shifted rotations (compress: %s)", (compress) => {
  test.for(CASES)('ship once, oldest first (%s, json.log%s)', ([absence, glob]) => {
    const name = '0123456789ab/0123456789ab-json.log';
    const { rig, path } = setUp(name, { paths: [name + glob] });
    const ending = compress ? '.gz' : '';
    let count = 0;
    expectCatchUp(
      rig,
      absence,
      (line) => append(path, docker(`${line}\n`)),
      () => {
        for (let number = count++; number > 0; number--)
          fs.renameSync(`${path}.${number}${ending}`, `${path}.${number + 1}${ending}`);
        fs.renameSync(path, `${path}.1`);
        append(path, '');
        if (compress) gzip(`${path}.1`);
      },
    );
    expect(rig.records()[0]!.tag).toBe('docker.0123456789ab');
  });
});

const logrotate = ['logrotate', '/usr/sbin/logrotate'].find((name) => !spawnSync(name, ['--version']).error);
const DIRECTIVES = ['create', 'copytruncate'].flatMap((method) =>
  ['', ' compress', ' compress delaycompress'].flatMap((compression) =>
    ['', ' dateext'].map((naming) => method + compression + naming),
  ),
);

describe.skipIf(!logrotate && !process.env.CI).for(DIRECTIVES)('logrotate with %s', (directives) => {
  test.for(CASES)('loses and repeats nothing (%s, app.log%s)', ([absence, glob]) => {
    const { rig, root, path } = setUp('app.log', { paths: [`app.log${glob}`] });
    let day = 10;
    expectCatchUp(
      rig,
      absence,
      (line) => append(path, `${line}\n`),
      () => {
        // A fixed date in the format stands for the passing days.
        const settings = ['rotate 9', ...directives.split(' '), `dateformat -202701${day++}`];
        fs.writeFileSync(`${root}/conf`, `${path} {\n${settings.join('\n')}\n}\n`, { mode: 0o644 });
        execFileSync(logrotate ?? 'logrotate', ['--force', '--state', `${root}/state`, `${root}/conf`]);
      },
    );
  });
});

const NUMBERING = DIRECTIVES.filter((directives) => !directives.includes('dateext')).flatMap((directives) =>
  ['extension', 'addextension'].map((naming) => [...directives.split(' '), `${naming} .log`].join(', ')),
);

describe.skipIf(!logrotate && !process.env.CI).for(NUMBERING)('logrotate with %s', (directives) => {
  const cases = ABSENCES.flatMap((absence) =>
    ['app.log', '*.log', 'app*'].map((glob) => [absence, glob] as const),
  );

  function setUpRotation(glob: string) {
    const { rig, root, path } = setUp('app.log', { paths: [glob] });
    fs.writeFileSync(`${root}/conf`, `${path} {\nrotate 9\n${directives.replaceAll(', ', '\n')}\n}\n`, {
      mode: 0o644,
    });
    const rotate = () =>
      void execFileSync(logrotate ?? 'logrotate', ['--force', '--state', `${root}/state`, `${root}/conf`]);
    return { rig, rotate, write: (line: string) => append(path, `${line}\n`) };
  }

  test.for(cases)('loses and repeats nothing (%s, %s)', ([absence, glob]) => {
    const { rig, write, rotate } = setUpRotation(glob);
    expectCatchUp(rig, absence, write, rotate);
  });

  test.for(ABSENCES)(
    'does not repeat rotations that were first read as logs of their own (%s)',
    (absence) => {
      const { rig, write, rotate } = setUpRotation('app*');
      const lines = numbered(7);
      for (const [index, line] of lines.entries()) {
        if (index > 0) rotate();
        write(line);
        if (index === 2 || index === 4) rig.drain();
        if (absence === 'stopped') rig.stop();
        if (absence === 'paused' && index > 2) rig.poll();
      }
      rig.drain();
      rig.wait(120_000);
      rig.stop();
      expect(rig.drain().sort()).toEqual(lines);
      expect(rig.anomalies).toEqual({});
    },
  );
});

test.for([false, true])('logs that only look like rotations stay separate (restarts: %s)', (restarts) => {
  const { rig, root, path } = setUp('worker.log', { paths: ['*.log'] });
  const names = ['worker.2.log', 'worker.1.log', 'worker.log'];
  for (const name of names) append(`${root}/${name}`, 'started\n');
  rig.drain();
  const upsets = [
    () => fs.unlinkSync(path),
    () => fs.renameSync(path, `${path}.1`),
    () => fs.truncateSync(path),
  ];
  for (const [round, upset] of upsets.entries()) {
    if (restarts) rig.stop();
    upset();
    for (const name of names) append(`${root}/${name}`, `${name} ${round}\n`);
    rig.drain();
    rig.wait(120_000);
  }
  for (const name of names) {
    const logs = rig.records().flatMap(({ tag, log }) => (tag.endsWith(name) ? [log] : []));
    expect(logs).toEqual(['started', `${name} 0`, `${name} 1`, `${name} 2`]);
  }
});

test('a numbered copy is not sent while copytruncate has yet to truncate', () => {
  const { rig, root, path } = setUp('app.log', { paths: ['*.log'] });
  append(path, 'one\n');
  rig.drain();
  // The copy must be born in a later tick of the file clock.
  do {
    fs.rmSync(`${root}/app.1.log`, { force: true });
    fs.copyFileSync(path, `${root}/app.1.log`);
  } while (fs.statSync(`${root}/app.1.log`).birthtimeMs === fs.statSync(path).birthtimeMs);
  rig.drain();
  fs.writeFileSync(path, 'second\n');
  expect(rig.drain()).toEqual(['one', 'second']);
});

test('a file that is unlinked and recreated is read to its end', () => {
  const { rig, path } = setUp();
  append(path, docker('one\n'));
  rig.drain();
  append(path, docker('two\n'));
  fs.unlinkSync(path);
  append(path, docker('three\n'));
  expect(rig.drain()).toEqual(['one', 'two', 'three']);
  expect(rig.anomalies).toEqual({});
});

test('truncation without a copy is a gap, with the bytes that were seen but not read', () => {
  const { rig, path } = setUp();
  append(path, docker('one\n'));
  rig.drain();
  append(path, docker('lost\n'));
  rig.poll();
  fs.writeFileSync(path, docker('two\n'));
  expect(rig.drain()).toEqual(['one', 'two']);
  expect(rig.anomalies).toEqual({ gap: 1 });
  expect(rig.skippedBytes).toEqual({ truncated: docker('lost\n').length });
});

test('a file that is rewritten between two reads, with the same start, is read again', () => {
  const { rig, path } = setUp('app.log');
  const banner = '#'.repeat(2000);
  append(path, `${banner}\nold\n`);
  rig.drain();
  fs.writeFileSync(path, `${banner}\nnew and longer\n`);
  expect(rig.drain()).toEqual([banner, 'old', banner, 'new and longer']);
});

test('a rotated file waits, however long reading is paused', () => {
  const { rig, root } = setUp();
  const writer = kubelet(root);
  const lines = numbered(20, 'x'.repeat(MIB - 200));
  for (const line of lines) writer.writeLine(line);
  rig.poll();
  writer.rotate();
  writer.writeLine('next');
  writer.close();
  rig.poll();
  expect(rig.wait(600_000).join() === [...lines, 'next'].join()).toBe(true);
});

test('an archive that is still being written waits, and reading resumes inside it', () => {
  const { rig, path } = setUp();
  const lines = numbered(5000);
  append(path, lines.map((line) => cri(line)).join(''));
  rig.poll();
  rig.step();
  rig.stop();
  expect(rig.logs().length).toBeLessThan(lines.length);
  const archive = gzipSync(fs.readFileSync(path));
  fs.unlinkSync(path);
  append(path, cri('next'));
  for (const [start, end] of [
    [0, 5],
    [5, 2000],
    [2000, -2000],
  ]) {
    append(`${path}.1.gz`, archive.subarray(start, end));
    expect(rig.drain()).not.toContain('next');
  }
  append(`${path}.1.gz`, archive.subarray(-2000));
  expect(rig.drain()).toEqual([...lines, 'next']);
  expect(rig.anomalies).toEqual({});
});

test('an archive that stays cut short is a gap, and reading moves on', () => {
  const { rig, path } = setUp();
  append(`${path}.1.gz`, gzipSync(cri('one')).subarray(0, -4));
  fs.utimesSync(`${path}.1.gz`, 1000, 1000);
  append(path, cri('two'));
  expect(rig.drain()).toEqual(['one', 'two']);
  expect(rig.anomalies).toEqual({ gap: 1 });
});

test('a generation that vanished while stopped is reported as a gap', () => {
  const { rig, root } = setUp();
  const writer = kubelet(root);
  writer.writeLine('one');
  rig.drain();
  rig.stop();
  writer.writeLine('lost');
  const rotated = writer.rotate();
  writer.writeLine('two');
  writer.rotate();
  writer.writeLine('three');
  writer.close();
  fs.unlinkSync(`${rotated}.gz`);
  expect(rig.drain()).toEqual(['one', 'two', 'three']);
  expect(rig.anomalies).toEqual({ gap: 1 });
  expect(rig.messages).toEqual([expect.stringContaining(`gap in ${writer.path}`)]);
});

test('pieces on either side of a gap are not joined', () => {
  const { rig, path } = setUp();
  append(path, cri('start of one', 'P'));
  rig.drain();
  fs.writeFileSync(path, cri('end of another'));
  expect(rig.drain()).toEqual(['start of one', 'end of another']);
});

test.for([false, true])('a line that spans two generations is one record (crash between: %s)', (crash) => {
  const { rig, path } = setUp();
  append(path, cri('ab', 'P'));
  rig.drain();
  if (crash) rig.crash();
  fs.renameSync(path, `${path}.20270104-100000`);
  gzip(`${path}.20270104-100000`);
  append(path, cri('cd'));
  expect(rig.drain()).toEqual(['abcd']);
});

test('a longer file with the same inode is read from its start', () => {
  const { rig, path } = setUp('app.log');
  append(path, 'old\n');
  rig.drain();
  rig.stop();
  fs.writeFileSync(path, 'first\nsecond\n');
  expect(rig.drain()).toEqual(['old', 'first', 'second']);
});

test('files that come back under other device and inode numbers are not sent again', () => {
  const { rig, root, path } = setUp();
  append(`${path}.20270104-100000`, cri('one'));
  append(path, cri('two'));
  rig.drain();
  rig.stop();
  fs.renameSync(`${root}/pods`, `${root}/before`);
  fs.cpSync(`${root}/before`, `${root}/pods`, { recursive: true, preserveTimestamps: true });
  append(path, cri('three'));
  expect(rig.drain()).toEqual(['one', 'two', 'three']);
  expect(rig.anomalies).toEqual({});
});

test('the hole that a writer leaves after copytruncate is skipped and counted', () => {
  const { rig, root, path } = setUp('app.log', { paths: ['*.log'] });
  append(path, 'one\n');
  rig.drain();
  fs.copyFileSync(path, `${path}.1`);
  fs.truncateSync(path);
  fs.truncateSync(path, 100 * MIB);
  append(path, 'two\n');
  append(`${root}/other.log`, 'other\n');
  expect(rig.drain()).toEqual(['one', 'other', 'two']);
  expect(rig.skippedBytes).toEqual({ nul: 100 * MIB });
});

test('a second copytruncate is noticed although both generations start with a hole', () => {
  const { rig, path } = setUp('app.log');
  const lines = numbered(6, 'x'.repeat(2000));
  const descriptor = fs.openSync(path, 'w');
  for (const [index, line] of lines.entries()) {
    fs.writeSync(descriptor, `${line}\n`);
    if (index % 2 === 0) {
      rig.drain();
    } else if (index < 5) {
      fs.copyFileSync(path, `${path}-2027010${index}`);
      fs.truncateSync(path);
    }
  }
  fs.closeSync(descriptor);
  expect(rig.drain()).toEqual(lines);
});

test.for([false, true])('lines written late to a rotated plain file ship (stopped: %s)', (stopped) => {
  const { rig, root, path } = setUp('app.log');
  append(path, 'one\n');
  rig.drain();
  fs.renameSync(path, `${path}.1`);
  append(path, 'two\n');
  rig.drain();
  if (stopped) rig.stop();
  append(`${path}.1`, 'late\n');
  expect(rig.drain()).toEqual(['one', 'two', 'late']);
  rig.wait(3_600_000);
  append(`${path}.1`, 'an hour later\n');
  expect(rig.drain().at(-1)).toBe('an hour later');
  fs.unlinkSync(`${path}.1`);
  rig.wait(6000);
  expect(openFilesIn(root)).toEqual([path]);
});

test('a late line without a newline ships before the next rotation closes its file', () => {
  const { rig, path } = setUp('app.log');
  for (const day of [1, 2]) {
    append(path, `day ${day}\n`);
    rig.drain();
    fs.renameSync(path, `${path}-2027010${day}`);
  }
  append(`${path}-20270101`, 'late');
  append(path, 'day 3\n');
  expect(rig.drain()).toEqual(['day 1', 'day 2', 'late', 'day 3']);
});

test('a file renamed to a name that does not look rotated is found by its inode', () => {
  const { rig, path } = setUp('app.log');
  append(path, 'one\n');
  rig.drain();
  rig.stop();
  append(path, 'two\n');
  fs.renameSync(path, `${dirname(path)}/saved`);
  append(path, 'three\n');
  expect(rig.drain()).toEqual(['one', 'two', 'three']);
});

test("a vanished archive's time does not hide the generation after it", () => {
  const { rig, path } = setUp();
  append(`${path}.20270104-100000.gz`, gzipSync(cri('one')));
  append(`${path}.20270104-110000`, cri('two'));
  fs.utimesSync(`${path}.20270104-110000`, 1000, 1000);
  append(path, cri('three'));
  rig.poll();
  rig.step();
  rig.stop();
  expect(rig.logs()).toEqual(['one']);
  fs.unlinkSync(`${path}.20270104-100000.gz`);
  expect(rig.drain()).toEqual(['one', 'two', 'three']);
});

test.for<[string[]]>([[['one']], [[]]])(
  'a file that is compressed in the middle of a poll ships once (read before: %j)',
  ([before]) => {
    const { rig, path } = setUp();
    append(path, before.map((line) => cri(line)).join(''));
    rig.drain();
    const [tailed] = rig.registry!.sources.values();
    fs.renameSync(path, `${path}.1`);
    const list = vi.spyOn(Directories.prototype, 'list').mockImplementationOnce((directory) => {
      append(`${path}.1`, cri('two'));
      gzip(`${path}.1`);
      append(path, cri('three'));
      return new Directories().list(directory);
    });
    onTestFinished(() => list.mockRestore());
    tailed!.poll();
    expect(rig.drain()).toEqual([...before, 'two', 'three']);
  },
);
