import * as fs from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, vi } from 'vitest';
import { append, cri, docker, gzip, openFilesIn, POD_LOG, Rig, type Shipped } from './rig.ts';

type Action =
  | [name: 'write', stderr: boolean, final: boolean, padding: number, heldBackBytes: number]
  | [name: 'crash', firstLoses: number, secondLoses: number]
  | [name: 'step', count: number]
  | [name: 'rotate' | 'reopen' | 'gzip' | 'delete' | 'poll' | 'drain' | 'silence' | 'late'];

export interface Scenario {
  format: 'cri' | 'docker' | 'plain';
  scheme: 'dated' | 'numbered' | 'copytruncate';
  maxLineBytes: number;
  globMatchesRotated: boolean;
  actions: Action[];
}

const write = fc.tuple(
  fc.constant('write'),
  fc.boolean(),
  fc.boolean(),
  fc.constantFrom(0, 3, 9, 30, 1100),
  fc.constantFrom(0, 0, 0, 1, 3, 40),
);
const action = fc.oneof(
  { weight: 6, arbitrary: write },
  { weight: 2, arbitrary: fc.tuple(fc.constant('crash'), fc.nat(4), fc.nat(4)) },
  { weight: 2, arbitrary: fc.tuple(fc.constant('step'), fc.integer({ min: 1, max: 4 })) },
  { weight: 5, arbitrary: fc.tuple(fc.constantFrom('poll', 'drain', 'silence', 'late')) },
  { weight: 5, arbitrary: fc.tuple(fc.constantFrom('rotate', 'rotate', 'reopen', 'gzip', 'gzip', 'delete')) },
) as fc.Arbitrary<Action>;

export const scenarios: fc.Arbitrary<Scenario> = fc.record({
  format: fc.constantFrom('cri', 'docker', 'plain'),
  scheme: fc.constantFrom('dated', 'numbered', 'copytruncate'),
  maxLineBytes: fc.constantFrom(2 ** 20, 16),
  globMatchesRotated: fc.boolean(),
  actions: fc.array(action, { maxLength: 40, size: 'max' }),
});

/** Writes and rotates a log, and remembers what it wrote. Every piece is `<number…>`, so each can be traced. */
class Writer {
  /** The application's bytes, by stream. */
  readonly written = ['', '', ''];
  readonly deletedPieces = new Set<number>();
  readonly lateLines: string[] = [];
  latePending = false;
  private readonly scenario: Scenario;
  private readonly path: string;
  private readonly rotated: { path: string; pieces: number[] }[] = [];
  private current: { path: string; pieces: number[] };
  private pieceCount = 0;
  private rotationCount = 0;
  private heldBack = '';

  constructor(scenario: Scenario, path: string) {
    this.scenario = scenario;
    this.path = path;
    this.current = { path, pieces: [] };
  }

  write(stderr: boolean, final: boolean, padding: number, heldBackBytes: number) {
    const { format } = this.scenario;
    const piece = `<${this.pieceCount}${'.'.repeat(padding)}>`;
    const text = final ? `${piece}\n` : piece;
    const stream = stderr ? 'stderr' : 'stdout';
    const entry = { plain: text, cri: cri(piece, final ? 'F' : 'P', stream), docker: docker(text, stream) }[
      format
    ];
    // A truncation cannot be noticed if all that was seen before it is written again, as a first byte may be.
    const whole = this.scenario.scheme === 'copytruncate' && this.current.pieces.length === 0;
    const cut = whole ? entry.length : Math.max(0, entry.length - heldBackBytes);
    append(this.current.path, this.heldBack + entry.slice(0, cut));
    this.heldBack = entry.slice(cut);
    this.written[format === 'plain' ? 0 : stderr ? 2 : 1] += text;
    this.current.pieces.push(this.pieceCount++);
  }

  /** A second writer of a plain log, which has not noticed the last rotation. */
  late() {
    const { format, scheme } = this.scenario;
    const newest = this.rotated.at(-1);
    if (format !== 'plain' || scheme === 'copytruncate' || !newest || newest === this.current) return;
    if (newest.path.endsWith('.gz') || !fs.readFileSync(newest.path, 'utf8').endsWith('\n')) return;
    this.lateLines.push(`[${this.lateLines.length}]`);
    append(newest.path, `${this.lateLines.at(-1)}\n`);
    this.latePending = true;
  }

  finishWrite() {
    if (this.heldBack) append(this.current.path, this.heldBack);
    this.heldBack = '';
  }

  /** After a rename, writes follow the old file until `reopen`. */
  rotate() {
    const { scheme } = this.scenario;
    this.reopen();
    if (scheme !== 'dated') {
      for (const older of this.rotated) {
        const shifted = older.path.replace(/\d+(?=(\.gz)?$)/, (number) => String(Number(number) + 1));
        fs.renameSync(older.path, shifted);
        older.path = shifted;
      }
    }
    this.finishWrite();
    this.current.path += scheme === 'dated' ? `.20270104-${100_000 + this.rotationCount++}` : '.1';
    this.rotated.push(this.current);
    if (scheme !== 'copytruncate') return fs.renameSync(this.path, this.current.path);
    fs.copyFileSync(this.path, this.current.path);
    fs.truncateSync(this.path);
    this.reopen();
  }

  reopen() {
    if (this.current.path === this.path) return;
    this.finishWrite();
    this.current = { path: this.path, pieces: [] };
    append(this.path, '');
  }

  gzip() {
    this.reopen();
    const plain = this.rotated.find(({ path }) => !path.endsWith('.gz'));
    if (!plain) return;
    gzip(plain.path);
    plain.path += '.gz';
  }

  delete() {
    const oldest = this.rotated.shift();
    if (oldest) fs.unlinkSync(oldest.path);
    for (const piece of oldest?.pieces ?? []) this.deletedPieces.add(piece);
  }
}

/** A record marked as partial may turn out to have been all of its line. */
function rejoin(records: Shipped[], written: string) {
  return records.reduce((text, { log, partial }) => {
    const ended = !partial || written[text.length + log.length] === '\n';
    return text + log + (ended ? '\n' : '');
  }, '');
}

function piecesIn(text: string) {
  return [...text.matchAll(/<(\d+)\.*>/g)].map((match) => Number(match[1]));
}

/** Each output gets each stream's bytes once and in order. Only a deleted file may be missed, and never silently. */
function check(rig: Rig, output: number, writer: Writer, { format, maxLineBytes, actions }: Scenario) {
  const isLate = (log: string) => log.startsWith('[');
  expect(rig.logs(output).filter(isLate)).toEqual(writer.lateLines);
  const records = rig.records(output).filter(({ log }) => !isLate(log));
  const lossless = writer.deletedPieces.size === 0;
  const isSound = ({ log, stream }: Shipped) =>
    log.length <= maxLineBytes && writer.written[stream]!.includes(log);
  expect(records.filter((record) => !isSound(record))).toEqual([]);
  const mayBeCut =
    maxLineBytes < 2 ** 20 || actions.some(([name]) => name === 'silence') || format === 'plain';
  if (lossless && !mayBeCut) expect(records.filter(({ partial }) => partial)).toEqual([]);
  writer.written.forEach((written, stream) => {
    const shipped = rejoin(
      records.filter((record) => record.stream === stream),
      lossless ? written : '',
    );
    if (lossless) return expect(shipped).toBe(written);
    const pieces = piecesIn(shipped);
    const expected = piecesIn(written).filter(
      (piece) => pieces.includes(piece) || !writer.deletedPieces.has(piece),
    );
    expect(pieces).toEqual(expected);
    if (pieces.length < piecesIn(written).length) expect(rig.anomalies).toHaveProperty('gap');
  });
}

export function runScenario(root: string, scenario: Scenario) {
  const path = join(root, scenario.format === 'plain' ? 'app.log' : POD_LOG);
  const writer = new Writer(scenario, path);
  writer.write(false, true, 0, 0);
  const paths = [scenario.globMatchesRotated ? `${path}*` : path];
  const rig = new Rig({ paths, max_line_size: `${scenario.maxLineBytes}B` }, 2);
  try {
    // Both outputs keep this first position: without any, a deleted file cannot be known to have existed.
    rig.drain();
    rig.commit();
    for (const step of scenario.actions) perform(step, writer, rig, scenario);
    writer.reopen();
    writer.write(false, true, 0, 0);
    writer.write(true, true, 0, 0);
    rig.drain();
    for (const output of [0, 1]) check(rig, output, writer, scenario);
    expect(rig.anomalies.unreadable).toBeUndefined();
    if (writer.deletedPieces.size === 0) expect(rig.anomalies.gap).toBeUndefined();
    rig.stop();
    expect(openFilesIn(root)).toEqual([]);
  } finally {
    rig.stop();
    for (const name of fs.readdirSync(root)) fs.rmSync(join(root, name), { recursive: true });
  }
}

function perform(step: Action, writer: Writer, rig: Rig, { format }: Scenario) {
  // Late lines are promised only while their file is the newest rotation, and plain.
  if (writer.latePending && ['rotate', 'gzip', 'delete'].includes(step[0])) {
    rig.drain();
    rig.commit();
    writer.latePending = false;
  }
  switch (step[0]) {
    case 'write':
      return writer.write(step[1], step[2], step[3], step[4]);
    case 'crash':
      return rig.crash(step[1], step[2]);
    case 'step':
      return Array.from({ length: step[1] }, () => rig.step());
    case 'silence':
      // A runtime's entry that stays torn for this long ships as malformed, which has a test of its own.
      if (format !== 'plain') writer.finishWrite();
      rig.drain();
      vi.advanceTimersByTime(11_000);
      return rig.drain();
    case 'delete':
      // A generation that comes and goes between two polls leaves no trace.
      writer.reopen();
      if (rig.registry) rig.poll();
      return writer.delete();
    case 'poll':
    case 'drain':
      return rig[step[0]]();
    default:
      return writer[step[0]]();
  }
}
