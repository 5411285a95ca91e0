import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { RecordFlag, z, type InputContext, type RecordBatch, type Source } from 'tailrace/plugin';
import { onTestFinished, vi } from 'vitest';
import { LogRegistry } from '../../plugins/inputs/tail/log-registry.ts';
import { tailOptions } from '../../plugins/inputs/tail/options.ts';
import type { TailPosition } from '../../plugins/inputs/tail/position.ts';
import { scratch } from '../support/scratch.ts';

export const TIME = '2027-01-04T10:00:00.123456789Z';
export const POD_LOG = 'pods/shop_web_uid1/app/0.log';
const MAX_STEPS = 100_000;

export function cri(text: string, tag = 'F', stream = 'stdout') {
  return `${TIME} ${stream} ${tag} ${text}\n`;
}

export function docker(log: string, stream = 'stdout') {
  return `${JSON.stringify({ log, stream, time: TIME })}\n`;
}

export function append(path: string, content: string | Buffer) {
  fs.mkdirSync(dirname(path), { recursive: true });
  fs.appendFileSync(path, content);
}

export function gzip(path: string) {
  fs.writeFileSync(`${path}.gz`, gzipSync(fs.readFileSync(path)));
  fs.unlinkSync(path);
}

/** What this process has open below the directory. */
export function openFilesIn(directory: string) {
  return fs.readdirSync('/proc/self/fd').flatMap((descriptor) => {
    try {
      return [fs.readlinkSync(`/proc/self/fd/${descriptor}`)].filter((path) => path.startsWith(directory));
    } catch {
      return [];
    }
  });
}

export function recordsOf(batch: RecordBatch, tag = '') {
  return Array.from({ length: batch.count }, (_, index) => {
    const flags = batch.flags[index]!;
    const bytes = Buffer.from(batch.bytes.subarray(batch.logStart[index], batch.logEnd[index]));
    return {
      tag,
      bytes,
      log: bytes.toString(),
      time: batch.bytes.toString('latin1', batch.timeStart[index], batch.timeEnd[index]),
      hour: batch.hour[index]!,
      stream: flags & RecordFlag.StreamMask,
      partial: !!(flags & RecordFlag.Partial),
      malformed: !!(flags & RecordFlag.Malformed),
      crlf: !!(flags & RecordFlag.CarriageReturn),
      part: flags >> RecordFlag.PartShift,
    };
  });
}

export type Shipped = ReturnType<typeof recordsOf>[number];

/** The bytes that the records stand for. */
export function rawOf(records: readonly Shipped[]) {
  const ending = ({ partial, crlf }: Shipped) => Buffer.from(partial ? '' : crlf ? '\r\n' : '\n');
  return Buffer.concat(records.flatMap((record) => [record.bytes, ending(record)]));
}

/** A missing position stands for one that was forgotten. */
type Write = { key: string; records: Shipped[]; position?: TailPosition };

/** Drives the tailer step by step, in place of the engine and the timers. Tests use a fake monotonic clock. */
export class Rig {
  /** What each output has stored. */
  readonly outputs: Write[][];
  readonly anomalies: Record<string, number> = {};
  readonly skippedBytes: Record<string, number> = {};
  readonly messages: string[] = [];
  firstUseMs = 0;
  registry: LogRegistry | undefined;
  private readonly options;
  private committed: number[] = [];

  constructor(options: Record<string, unknown>, outputCount = 1) {
    this.options = z.object(tailOptions).parse(options);
    this.outputs = Array.from({ length: outputCount }, () => []);
  }

  records(output = 0) {
    return this.outputs[output]!.flatMap(({ records }) => records);
  }

  logs(output = 0) {
    return this.records(output).map(({ log }) => log);
  }

  positions(output = 0) {
    const newest = new Map(this.outputs[output]!.map(({ key, position }) => [key, position]));
    return new Map([...newest].flatMap(([key, position]) => (position ? [[key, position] as const] : [])));
  }

  stop() {
    this.registry?.close();
    this.registry = undefined;
  }

  /** No later crash takes back what the outputs have now. */
  commit() {
    this.committed = this.outputs.map((writes) => writes.length);
  }

  /** Stops, with each output losing so many of its last writes. */
  crash(...lostWrites: number[]) {
    this.stop();
    this.outputs.forEach((writes, output) => {
      writes.length = Math.max(this.committed[output] ?? 0, writes.length - (lostWrites[output] ?? 0));
    });
    this.commit();
  }

  /** Starts if stopped, and looks at the files without reading them, as happens while paused. */
  poll() {
    if (!this.registry) {
      this.registry = new LogRegistry(this.options, this.context(), this.firstUseMs);
      this.registry.restore();
    }
    this.registry.discover();
    for (const tailed of this.registry.sources.values()) tailed.poll();
  }

  step() {
    return [...(this.registry?.sources.values() ?? [])].filter((tailed) => tailed.step()).length > 0;
  }

  /** Reads all there is, and returns every line that the first output has. */
  drain() {
    for (let round = 0; round < 3; round++) {
      this.poll();
      for (let steps = 0; this.step(); steps++) if (steps > MAX_STEPS) throw new Error('reading never ends');
    }
    return this.logs();
  }

  wait(durationMs: number) {
    vi.advanceTimersByTime(durationMs);
    this.drain();
    for (const [key, tailed] of this.registry!.sources) this.registry!.prune(key, tailed);
    return this.logs();
  }

  private context(): InputContext {
    const note = (message: string) => void this.messages.push(message);
    const stored = this.outputs.flatMap((_, output) => [...this.positions(output)]);
    return {
      log: { warn: note, error: note, info: note } as unknown as InputContext['log'],
      once: false,
      ownDirectories: [],
      countRejection: note,
      firstUseMs: async () => this.firstUseMs,
      savedPositions: () => new Map(stored) as Map<string, never>,
      openSource: (identity) => ({
        identity,
        paused: false,
        openCursor: ((key: string) => this.cursor(key, identity.tag)) as Source['openCursor'],
        countAnomaly: (reason, count = 1) => add(this.anomalies, reason, count),
        countSkippedBytes: (reason, bytes) => add(this.skippedBytes, reason, bytes),
        receive: () => Promise.reject(new Error('tail can always read again')),
        flush() {},
        close() {},
      }),
    };
  }

  private cursor(key: string, tag: string) {
    const starts = this.outputs.map((_, output) => this.positions(output).get(key));
    const distinct = new Map(starts.map((position) => [position?.progress ?? -1, position]));
    return {
      saved: [...distinct].sort(([a], [b]) => a - b).map(([, position]) => position),
      write: (batch: RecordBatch, position: TailPosition) => {
        const write = { key, records: recordsOf(batch, tag), position: JSON.parse(JSON.stringify(position)) };
        this.outputs.forEach((writes, output) => {
          if (position.progress > (starts[output]?.progress ?? -1)) writes.push(write);
        });
      },
      forget: () => this.outputs.forEach((writes) => writes.push({ key, records: [] })),
    };
  }
}

function add(totals: Record<string, number>, reason: string, amount: number) {
  if (amount !== 0) totals[reason] = (totals[reason] ?? 0) + amount;
}

export function useFakeMonotonicClock() {
  vi.useFakeTimers({ toFake: ['performance'] });
  onTestFinished(() => void vi.useRealTimers());
}

/** A rig on a scratch directory. `name` is the log's path below it, and is what is tailed unless `paths` is given. */
export function setUp(
  name = POD_LOG,
  { paths = [name], ...options }: { paths?: readonly string[]; [option: string]: unknown } = {},
) {
  useFakeMonotonicClock();
  const root = scratch();
  const rig = new Rig({ paths: paths.map((path) => join(root, path)), ...options });
  onTestFinished(() => rig.stop());
  return { root, path: join(root, name), rig };
}
