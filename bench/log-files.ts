import { closeSync, mkdirSync, openSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { frameLine, type LogFormat } from '../test/support/framing.ts';
import { containerLogPath } from '../test/support/log-writer.ts';
import type { TailInput } from './agents/agent.ts';
import { Ledger } from './ledger.ts';
import type { Origin } from './origin.ts';
import { containerIdentity, sourceMark } from './source-names.ts';

interface Layout {
  glob: string;
  /** Relative to the root; its first segment belongs to this source alone. */
  pathOf(sourceIndex: number): string;
}

type LogFileOptions = Partial<Pick<TailInput, 'format' | 'isWrittenLineByLine'>>;

export const KUBELET_GLOB = '*/*/*.log';

const KUBELET_LAYOUT: Layout = {
  glob: KUBELET_GLOB,
  pathOf: (index) => containerLogPath('', containerIdentity(index)),
};

const LAYOUTS: Record<LogFormat, Layout> = {
  cri: KUBELET_LAYOUT,
  'cri-o': KUBELET_LAYOUT,
  docker: {
    glob: '*/*-json.log',
    pathOf(index: number): string {
      const containerId = sourceMark(index).padEnd(64, 'd');
      return join(containerId, `${containerId}-json.log`);
    },
  },
  plain: { glob: '*.log', pathOf: (index) => `shop-${sourceMark(index)}.log` },
};

/** A directory of log files laid out as their format's runtime would, and a ledger of what they hold. */
export class LogFiles implements Origin {
  readonly ledger = new Ledger();
  readonly input: TailInput;
  private readonly root: string;
  private readonly layout: Layout;
  private readonly descriptors = new Map<number, number>();

  /** Starts from an empty directory. */
  constructor(root: string, { format = 'cri', isWrittenLineByLine = false }: LogFileOptions = {}) {
    this.root = root;
    this.layout = LAYOUTS[format];
    this.input = { type: 'tail', glob: join(root, this.layout.glob), format, isWrittenLineByLine };
    rmSync(root, { recursive: true, force: true });
    mkdirSync(root, { recursive: true });
  }

  /** Appends the lines in one write, creating the file if need be. They are stamped now unless told. */
  append(sourceIndex: number, lines: string[], nextTimeMs?: () => number): void {
    const frames = lines.map((line) => {
      this.ledger.add(sourceIndex, line);
      return frameLine(line, { format: this.input.format, timeMs: nextTimeMs?.() });
    });
    writeFileSync(this.descriptors.get(sourceIndex) ?? this.open(sourceIndex), Buffer.concat(frames));
  }

  remove(sourceIndex: number): void {
    this.closeSource(sourceIndex);
    rmSync(join(this.root, this.layout.pathOf(sourceIndex).split('/')[0]!), { recursive: true });
  }

  close(): void {
    for (const sourceIndex of this.descriptors.keys()) this.closeSource(sourceIndex);
  }

  private open(sourceIndex: number): number {
    const path = join(this.root, this.layout.pathOf(sourceIndex));
    mkdirSync(dirname(path), { recursive: true });
    const descriptor = openSync(path, 'a');
    this.descriptors.set(sourceIndex, descriptor);
    return descriptor;
  }

  private closeSource(sourceIndex: number): void {
    closeSync(this.descriptors.get(sourceIndex)!);
    this.descriptors.delete(sourceIndex);
  }
}
