import { expect, test } from 'vitest';
import { framePieces } from '../support/framing.ts';
import { append, cri, docker, POD_LOG, rawOf, setUp, TIME } from './rig.ts';

const MIB = 2 ** 20;

test.for(['plain', 'cri', 'docker'] as const)(
  'a %s line over the limit ships in marked parts, cut between characters',
  (format) => {
    const { rig, path } = setUp('app.log');
    const long = '€'.repeat(Math.floor((5 * MIB) / 3));
    append(path, Buffer.concat(['before', long, 'after'].flatMap((line) => framePieces(line, { format }))));
    const logs = rig.drain();
    const parts = rig.records().slice(1, -1);
    expect([logs[0], logs.at(-1)]).toEqual(['before', 'after']);
    expect(logs.slice(1, -1).join('') === long).toBe(true);
    expect(parts.map(({ part, partial }) => [part, partial])).toEqual(
      [1, 2, 3, 4, 5, 6].map((n) => [n, n < 6]),
    );
    expect(Math.max(...parts.map(({ bytes }) => bytes.length))).toBeLessThanOrEqual(MIB);
    expect(rig.anomalies).toEqual({ partial: 5 });
  },
);

test('pieces that never end ship in parts, and no more than the limit is held', () => {
  const { rig, path } = setUp();
  const mebibyte = cri('x'.repeat(16_384), 'P').repeat(64);
  let shippedBytes = 0;
  for (let written = 1; written <= 200; written++) {
    append(path, mebibyte);
    rig.drain();
    for (const { bytes, partial } of rig.records()) shippedBytes += partial ? bytes.length : NaN;
    rig.outputs[0]!.length = 0;
    expect(written * MIB - shippedBytes).toBeLessThanOrEqual(MIB);
  }
  expect(rig.anomalies).toEqual({ partial: 199 });
});

test.for([false, true])('each stream is joined on its own (crash before the last piece: %s)', (crash) => {
  const { rig, path } = setUp();
  append(path, cri('ab', 'P') + cri('oops', 'F', 'stderr'));
  expect(rig.drain()).toEqual(['oops']);
  if (crash) rig.crash();
  append(path, cri('cd'));
  rig.drain();
  expect(rig.records()).toMatchObject([
    { log: 'oops', stream: 2 },
    { log: 'abcd', stream: 1, partial: false, part: 0 },
  ]);
});

test('a character divided between pieces, or between reads, survives', () => {
  const { rig, path } = setUp();
  const [start, end] = [Buffer.from('😀').toString('latin1', 0, 2), Buffer.from('😀').toString('latin1', 2)];
  append(path, Buffer.from(cri(start, 'P') + cri(end) + cri(start).slice(0, -1), 'latin1'));
  expect(rig.drain()).toEqual(['😀']);
  append(path, Buffer.from(`${end}\n`, 'latin1'));
  expect(rig.drain()).toEqual(['😀', '😀']);
});

test('an entry cut inside its prefix ships as it is, flagged and counted', () => {
  const { rig, path } = setUp();
  const torn = TIME.slice(0, 15) + cri('two');
  append(path, cri('one') + torn + cri('three'));
  expect(rig.drain()).toEqual(['one', torn.trimEnd(), 'three']);
  expect(rig.records().map(({ malformed }) => malformed)).toEqual([false, true, false]);
  expect(rig.anomalies).toEqual({ malformed: 1 });
});

test('an entry that stays torn through a silence loses no byte', () => {
  const { rig, path } = setUp();
  append(path, cri('one') + cri('two').slice(0, 15));
  rig.drain();
  rig.wait(11_000);
  append(path, cri('two').slice(15) + cri('three'));
  rig.drain();
  expect(rawOf(rig.records()).toString()).toBe(`one\n${cri('two')}three\n`);
  expect(rig.anomalies).toEqual({ malformed: 2 });
});

test('UTF-16 is converted when the encoding is given', () => {
  const { rig, path } = setUp('app.log', { encoding: 'utf-16le' });
  const bytes = Buffer.from('\ufeffnaïve 上\u0a0a\r\n😀\n', 'utf16le');
  for (const byte of bytes) {
    append(path, Buffer.of(byte));
    rig.drain();
  }
  expect(rig.logs()).toEqual(['naïve 上\u0a0a', '😀']);
});

test('UTF-16 without the encoding ships nothing, and the error names the option', () => {
  const { rig, path } = setUp('app.log');
  append(path, Buffer.from('\ufeffhello\n', 'utf16le'));
  rig.drain();
  expect(rig.wait(11_000)).toEqual([]);
  expect(rig.messages).toEqual([expect.stringContaining('encoding: utf-16le')]);
  expect(rig.anomalies).toEqual({ unreadable: 1 });
});

test('CRI-O pieces of any length join under the first time, filed by its UTC hour', () => {
  const { rig, path } = setUp();
  const time = '2027-01-04T00:10:00.000000001+05:30';
  append(path, `${time} stdout P a\n${time} stdout P \n2027-01-04T03:00:00+05:30 stdout F b\n`);
  rig.drain();
  expect(rig.records()).toMatchObject([{ log: 'ab', time, hour: Date.UTC(2027, 0, 3, 18) / 3_600_000 }]);
});

test('Docker pieces are joined, escapes decoded and attributes left out', () => {
  const { rig, path } = setUp('app.log');
  append(path, docker('a "quoted" ') + docker('err\n', 'stderr') + docker('\\\t\u0001é\n'));
  append(path, `{"log":"\\u003c\\u2028\\ud83d\\ude00\\n","stream":"stdout","time":"${TIME}"}\n`);
  append(path, `{"log":"tagged\\n","stream":"stdout","attrs":{"tag":"web"},"time":"${TIME}"}\n`);
  expect(rig.drain()).toEqual(['err', 'a "quoted" \\\t\u0001é', '<\u2028😀', 'tagged']);
  expect(rig.anomalies).toEqual({});
});

test('the format is told apart for each file', () => {
  const { rig, root } = setUp('*.log');
  const ownJson = JSON.stringify({ log: 'x\n', stream: 'stdout', time: TIME, level: 'info' });
  append(`${root}/a.log`, cri('from cri'));
  append(`${root}/b.log`, docker('from docker\n'));
  append(`${root}/c.log`, `${ownJson}\n`);
  append(`${root}/d.log`, `${TIME} started\n`);
  expect(rig.drain().sort()).toEqual([`${TIME} started`, 'from cri', 'from docker', ownJson]);
});

test('a UTF-8 mark is dropped, CRLF is remembered and empty lines are kept', () => {
  const { rig, path } = setUp('app.log');
  append(path, '\ufeffone\r\n\n\r\ntwo\n');
  expect(rig.drain()).toEqual(['one', '', '', 'two']);
  expect(rawOf(rig.records()).toString()).toBe('one\r\n\n\r\ntwo\n');
});

test.for([
  ['a piece', POD_LOG, cri('ab', 'P'), cri('cd')],
  ['a line without its newline', 'app.log', 'ab', 'cd\n'],
] as const)('%s ships marked after silence, and its rest becomes the next part', ([, name, start, rest]) => {
  const { rig, path } = setUp(name);
  append(path, start);
  rig.drain();
  expect(rig.wait(9000)).toEqual([]);
  expect(rig.wait(2000)).toEqual(['ab']);
  rig.crash();
  append(path, rest);
  rig.drain();
  expect(rig.records()).toMatchObject([
    { log: 'ab', partial: true },
    { log: 'cd', partial: false, part: 2 },
  ]);
});
