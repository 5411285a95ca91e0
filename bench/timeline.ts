import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { AgentProcess } from './agents/agent-process.ts';
import type { Job } from './agents/agent.ts';
import type { ProcessUsage } from './agents/process-usage.ts';
import { dataDirectoryOf } from './agents/tailrace.ts';
import { formatNumber, markdownTable, MIB } from './markdown.ts';

export interface Sample extends ProcessUsage {
  elapsedSeconds: number;
  /** How far the run had got, in lines. */
  lineCount: number;
  positionFileBytes: number;
}

const SAMPLE_INTERVAL_MS = 1000;
const MAX_TABLE_ROWS = 20;

/** Tailrace's resources over time, to show whether anything grows. */
export class Timeline {
  readonly samples: Sample[] = [];
  private readonly dataDirectory: string;
  private readonly startMs = performance.now();
  private lastSampleMs = this.startMs;

  constructor(job: Job) {
    this.dataDirectory = dataDirectoryOf(job);
  }

  sampleIfDue(agent: AgentProcess, lineCount: number): void {
    if (performance.now() - this.lastSampleMs >= SAMPLE_INTERVAL_MS) this.sample(agent, lineCount);
  }

  sample(agent: AgentProcess, lineCount: number): Sample {
    this.lastSampleMs = performance.now();
    const elapsedSeconds = (this.lastSampleMs - this.startMs) / 1000;
    const sample = {
      ...agent.usage(),
      elapsedSeconds,
      lineCount,
      positionFileBytes: this.positionFileBytes(),
    };
    this.samples.push(sample);
    return sample;
  }

  /** Evenly spaced samples, ending with the last. */
  toMarkdown(lineCountTitle: string): string {
    const stride = Math.ceil(this.samples.length / MAX_TABLE_ROWS);
    const rows = this.samples
      .filter((_, index) => (this.samples.length - 1 - index) % stride === 0)
      .map((sample) => [
        formatNumber(sample.elapsedSeconds),
        formatNumber(sample.lineCount),
        formatNumber(sample.cpuSeconds, 2),
        formatNumber(sample.rssBytes / MIB),
        formatNumber(sample.descriptors),
        formatNumber(sample.positionFileBytes / 1024, 1),
      ]);
    return markdownTable(
      ['second', lineCountTitle, 'process CPU, s', 'RSS, MiB', 'descriptors', 'positions, KiB'],
      rows,
    );
  }

  private positionFileBytes(): number {
    const missingIsFine = { throwIfNoEntry: false };
    if (statSync(this.dataDirectory, missingIsFine) === undefined) return 0;
    return readdirSync(this.dataDirectory)
      .filter((name) => name.startsWith('positions.'))
      .reduce(
        (bytes, name) => bytes + (statSync(join(this.dataDirectory, name), missingIsFine)?.size ?? 0),
        0,
      );
  }
}

export function coresBetween(earlier: Sample, later: Sample): number {
  return (later.cpuSeconds - earlier.cpuSeconds) / (later.elapsedSeconds - earlier.elapsedSeconds);
}
