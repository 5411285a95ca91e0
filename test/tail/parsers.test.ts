import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { HOUR_MS, RecordBatch } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { parseCri } from '../../plugins/inputs/tail/decode/cri.ts';
import { parseDocker } from '../../plugins/inputs/tail/decode/docker.ts';
import { Entry, type EntryParser } from '../../plugins/inputs/tail/decode/entry.ts';
import { Joiner } from '../../plugins/inputs/tail/decode/joiner.ts';
import { decodeLines, type OpenLine } from '../../plugins/inputs/tail/decode/lines.ts';
import { TimestampReader } from '../../src/records/timestamp.ts';
import { oldestFirst, parseRotatedName } from '../../plugins/inputs/tail/files/rotation-names.ts';
import { append, cri, docker, rawOf, recordsOf, Rig, setUp, TIME } from './rig.ts';

const RUNS = { seed: 1, numRuns: 1000 };
const batch = new RecordBatch(1024);

const anyText = fc.string({
  unit: fc.oneof(fc.constantFrom(...'"\\\n\r\t<'.split('')), fc.string({ unit: 'binary', maxLength: 1 })),
});
const anyBytes = fc
  .array(fc.oneof(fc.nat(255), fc.constantFrom(0x0a, 0x0d, 0x80, 0xf0)), { maxLength: 120, size: 'max' })
  .map((bytes) => Buffer.from(bytes));
const lineBytes = anyBytes.map((bytes) => bytes.toString('latin1').replaceAll('\n', ''));
const stream = fc.constantFrom('stdout', 'stderr');
const times = fc
  .tuple(
    fc.oneof(fc.integer({ min: 0, max: 4e12 }), fc.integer({ min: 0, max: 120_000 })),
    fc.stringMatching(/^(\.\d{1,9})?(Z|[+-](0\d|1[0-3]):(00|30|45))$/),
  )
  .map(([timeMs, ending]) => new Date(timeMs).toISOString().slice(0, 19) + ending);

function parse(parser: EntryParser, line: Buffer) {
  const entry = new Entry();
  batch.clear();
  batch.append(line);
  if (!parser(batch, 0, line.length - 1, entry)) return undefined;
  return {
    time: batch.bytes.toString('latin1', entry.timeStart, entry.timeEnd),
    log: Buffer.from(batch.bytes.subarray(entry.logStart, entry.logEnd)),
    stream: ['', 'stdout', 'stderr'][entry.flags],
    final: entry.final,
  };
}

function hourOf(reader: TimestampReader, time: string) {
  batch.clear();
  batch.appendText(time);
  return reader.read(batch.bytes, batch.view, 0, batch.length) === batch.length ? reader.hour : undefined;
}

test('times fall in the hour that Date gives them', () => {
  const reader = new TimestampReader();
  fc.assert(
    fc.property(times, (time) => {
      expect(hourOf(reader, time)).toBe(Math.floor(Date.parse(time) / HOUR_MS));
    }),
    RUNS,
  );
});

test('a damaged time is accepted only if Date accepts it', () => {
  const reader = new TimestampReader();
  fc.assert(
    fc.property(times, fc.nat(34), fc.constantFrom(...'0679:-"\\ TZ'.split('')), (time, at, character) => {
      const damaged = time.slice(0, at) + character + time.slice(at + 1);
      hourOf(reader, time);
      // Date has no leap seconds.
      const expected = Math.floor(Date.parse(damaged.replace(/^(.{17})60/, '$100')) / HOUR_MS);
      expect([undefined, expected]).toContain(hourOf(reader, damaged));
    }),
    RUNS,
  );
});

test('a CRI entry gives back its time, stream, tag and bytes', () => {
  fc.assert(
    fc.property(times, stream, fc.constantFrom('F', 'P', 'F:x'), lineBytes, (time, stream, tag, text) => {
      const parsed = parse(parseCri, Buffer.from(`${time} ${stream} ${tag} ${text}\n`, 'latin1'));
      expect(parsed).toEqual({ time, stream, final: tag !== 'P', log: Buffer.from(text, 'latin1') });
    }),
    RUNS,
  );
});

test('a Docker entry decodes as JSON.parse does, and one cut short is refused', () => {
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  const escaped = fc.constantFrom(/</g, /[<\x80-\uffff]/g);
  fc.assert(
    fc.property(anyText, stream, escaped, fc.nat(), (text, stream, pattern, cut) => {
      const line = Buffer.from(docker(text, stream).replace(pattern, escape));
      const { log } = JSON.parse(line.toString());
      const expected = {
        time: TIME,
        stream,
        final: log.endsWith('\n'),
        log: Buffer.from(log.replace(/\n$/, '')),
      };
      expect(parse(parseDocker, line)).toEqual(expected);
      const start = line.subarray(0, cut % (line.length - 1));
      expect(parse(parseDocker, Buffer.concat([start, Buffer.from('\n')]))).toBeUndefined();
    }),
    RUNS,
  );
});

test('joining keeps every byte of each stream, in records within the limit', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(stream, fc.boolean(), lineBytes)), (pieces) => {
      const joiner = new Joiner(16);
      const file = pieces.map(([stream, final, text]) => cri(text, final ? 'F' : 'P', stream)).join('');
      batch.clear();
      batch.append(Buffer.from(file, 'latin1'));
      decodeLines(batch, 0, batch.length, { format: 'cri', openLine: undefined }, joiner);
      joiner.abandonAll(batch);
      const records = recordsOf(batch);
      expect(records.filter(({ bytes }) => bytes.length > 16)).toEqual([]);
      for (const [index, name] of ['stdout', 'stderr'].entries()) {
        const written = pieces.flatMap(([stream, final, text]) =>
          stream === name ? text + (final ? '\n' : '') : [],
        );
        const shipped = rawOf(records.filter(({ stream }) => stream === index + 1));
        expect(shipped.toString('latin1')).toBe(written.join(''));
      }
    }),
    RUNS,
  );
});

test('plain bytes survive being decoded in any stretches', () => {
  fc.assert(
    fc.property(fc.array(anyBytes), (stretches) => {
      const joiner = new Joiner(16);
      let openLine: OpenLine | undefined;
      const records = [...stretches, Buffer.from('.\n')].flatMap((stretch) => {
        batch.clear();
        batch.append(stretch);
        openLine = decodeLines(batch, 0, batch.length, { format: 'plain', openLine }, joiner);
        return recordsOf(batch);
      });
      expect(rawOf(records).toString('latin1')).toBe(`${Buffer.concat(stretches).toString('latin1')}.\n`);
    }),
    RUNS,
  );
});

test('any bytes survive being read from a file at any boundaries, with restarts between', () => {
  const { path } = setUp('app.log');
  fc.assert(
    fc.property(fc.array(fc.tuple(anyBytes, fc.boolean())), (writes) => {
      const rig = new Rig({ paths: [path], max_line_size: '16B' });
      const all = [[Buffer.from('>\n'), false], ...writes, [Buffer.from('\n'), true]] as const;
      rmSync(path, { force: true });
      for (const [bytes, restart] of all) {
        append(path, bytes);
        rig.drain();
        if (restart) rig.stop();
      }
      expect(rawOf(rig.records()).toString('hex')).toBe(
        Buffer.concat(all.map(([bytes]) => bytes)).toString('hex'),
      );
    }),
    { ...RUNS, numRuns: 150 },
  );
});

test('a rotated name leads back to its live name', () => {
  const suffix = fc.constantFrom(
    '.1',
    '.12',
    '.20270104-101500',
    '-20270104',
    '-2027010410',
    '.2027-01-04',
    '-1799100000',
  );
  fc.assert(
    fc.property(
      fc.stringMatching(/^[\w .()[\]-]{1,12}\.log$/),
      suffix,
      fc.boolean(),
      (liveName, suffix, compressed) => {
        expect(parseRotatedName(liveName + suffix + (compressed ? '.gz' : ''))).toMatchObject({
          liveName,
          compressed,
        });
      },
    ),
    RUNS,
  );
});

test('numbered generations are ordered by number, not as text', () => {
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(120)), (numbers) => {
      const files = numbers.map((number) => ({ name: parseRotatedName(`a.log.${number}`)!, mtimeMs: 0 }));
      expect(oldestFirst(files).map(({ name }) => name.number)).toEqual(numbers.toSorted((a, b) => b - a));
    }),
    RUNS,
  );
});
