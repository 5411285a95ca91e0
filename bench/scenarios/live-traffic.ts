import { join } from 'node:path';
import { createLineGenerator, lineNumberOf, type LineGenerator } from '../../test/support/workload.ts';
import { LogFiles } from '../log-files.ts';
import { runAtPace } from '../pace.ts';
import type { WorkContext } from './scenario.ts';

export interface TrafficShape {
  linesPerSecond: number;
  containerCount: number;
  durationSeconds: number;
}

/** Time for an agent to start and find the empty files, which is not part of any line's delay. */
export const START_UP_SECONDS = 2;

const TICK_MS = 2;

/** Containers that log in turn, with one write for each line, as a runtime does. */
export class LiveTraffic {
  readonly files: LogFiles;
  private readonly shape: TrafficShape;
  private readonly generateLine: LineGenerator;
  private readonly writeTimesMs: number[] = [];

  constructor(shape: TrafficShape, { seed, directory }: WorkContext) {
    this.shape = shape;
    this.generateLine = createLineGenerator({ seed });
    this.files = new LogFiles(join(directory, 'logs'), { isWrittenLineByLine: true });
    for (let sourceIndex = 0; sourceIndex < shape.containerCount; sourceIndex++)
      this.files.append(sourceIndex, []);
  }

  async write(durationSeconds: number, onTick: () => void): Promise<void> {
    await runAtPace(
      { perSecond: this.shape.linesPerSecond, durationSeconds, tickMs: TICK_MS, onTick },
      () => {
        const lineNumber = this.writeTimesMs.push(Date.now()) - 1;
        this.files.append(lineNumber % this.shape.containerCount, [this.generateLine(lineNumber)]);
      },
    );
  }

  writeTimeMsOf(line: string): number {
    return this.writeTimesMs[lineNumberOf(line) ?? -1] ?? NaN;
  }
}
