import type { Stream } from '../../test/support/framing.ts';
import { lineNumberOf } from '../../test/support/workload.ts';
import { sourceIndexIn } from '../source-names.ts';
import type { ContainerScript, StreamScript } from './stream-script.ts';

interface ShippedRecord {
  stream: Stream;
  log: string;
  partial?: boolean;
  part?: number;
}

const MAX_EXAMPLES = 10;
const QUOTED_RECORD_CHARACTERS = 160;

/** Compares shipped records with finished scripts, keeping one bit for each line. */
export class Checker {
  /** Lines that have not arrived whole, which includes any that arrived split. */
  lostCount = 0;
  repeatedCount = 0;
  /** Records that are not exactly one written line: fragments, lines run together, or changed bytes. */
  splitCount = 0;
  private readonly scripts: ContainerScript[];
  private readonly arrivals = new Map<StreamScript, Bitmap>();
  private readonly badRecordExamples: string[] = [];

  constructor(scripts: ContainerScript[]) {
    this.scripts = scripts;
    for (const script of scripts.flatMap((container) => Object.values(container))) {
      this.arrivals.set(script, new Bitmap(script.takenCount));
      this.lostCount += script.takenCount;
    }
  }

  checkObject(key: string, jsonLines: string[]): void {
    const container = this.scripts[sourceIndexIn(key)];
    for (const jsonLine of jsonLines) {
      const record = JSON.parse(jsonLine) as ShippedRecord;
      const script = container?.[record.stream];
      const lineNumber = script && wholeLineNumberOf(record, script);
      if (script === undefined || lineNumber === undefined) {
        this.splitCount++;
        this.noteExample('split', key, jsonLine);
      } else if (this.arrivals.get(script)!.has(lineNumber)) {
        this.repeatedCount++;
        this.noteExample('repeated', key, jsonLine);
      } else {
        this.arrivals.get(script)!.add(lineNumber);
        this.lostCount--;
      }
    }
  }

  /** Some of the faults, to start an investigation from. */
  examples(): string[] {
    const losses = this.scripts.flatMap((container, sourceIndex) =>
      Object.entries(container).flatMap(([stream, script]) => {
        const gap = this.arrivals.get(script)!.firstGap();
        return gap
          ? `lost: source ${sourceIndex} ${stream}, lines ${gap.join(' to ')} of ${script.takenCount}`
          : [];
      }),
    );
    return [...losses.slice(0, MAX_EXAMPLES), ...this.badRecordExamples];
  }

  private noteExample(fault: string, key: string, jsonLine: string): void {
    if (this.badRecordExamples.length >= MAX_EXAMPLES) return;
    this.badRecordExamples.push(`${fault}: ${key}: ${jsonLine.slice(0, QUOTED_RECORD_CHARACTERS)}`);
  }
}

function wholeLineNumberOf({ log, partial, part }: ShippedRecord, script: StreamScript): number | undefined {
  const lineNumber = lineNumberOf(log);
  if (partial || part !== undefined || lineNumber === undefined) return undefined;
  return lineNumber < script.takenCount && log === script.lineAt(lineNumber) ? lineNumber : undefined;
}

class Bitmap {
  private readonly size: number;
  private readonly bytes: Uint8Array;

  constructor(size: number) {
    this.size = size;
    this.bytes = new Uint8Array(Math.ceil(size / 8));
  }

  has(index: number): boolean {
    return (this.bytes[index >>> 3]! & (1 << (index & 7))) !== 0;
  }

  add(index: number): void {
    this.bytes[index >>> 3]! |= 1 << (index & 7);
  }

  /** The first and last index of the first run of clear bits. */
  firstGap(): [number, number] | undefined {
    let first = 0;
    while (first < this.size && this.has(first)) first++;
    if (first === this.size) return undefined;
    let last = first;
    while (last + 1 < this.size && !this.has(last + 1)) last++;
    return [first, last];
  }
}
