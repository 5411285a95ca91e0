import { join } from 'node:path';
import type { LogFormat } from '../../test/support/framing.ts';
import { Random } from '../../test/support/random.ts';
import { createLineGenerator, type LineOptions } from '../../test/support/workload.ts';
import type { Encoding } from '../destinations/destination.ts';
import { LogFiles } from '../log-files.ts';
import { MIB } from '../markdown.ts';
import type { LineBatch } from '../origin.ts';
import { Trial } from '../trial.ts';
import type { Measurement, Work, WorkContext } from './scenario.ts';

export interface BacklogShape extends Omit<LineOptions, 'seed'> {
  lineCount: number;
  containerCount: number;
  format?: LogFormat;
  encoding?: Encoding;
}

const FIRST_LINE_TIME_MS = Date.UTC(2026, 0, 1);
/** About 200 lines a second from each container. */
const MAX_LINE_GAP_MS = 10;
const LINES_PER_BATCH = 1000;

/** Files that are already full when the agent starts. */
export function backlog(shape: BacklogShape): Work {
  return (context) => {
    const files = writeBacklog({ ...shape, lineCount: shape.lineCount * context.scale }, context);
    return (agent) =>
      Trial.run({ ...context, agent, origin: files, encoding: shape.encoding }, measureThroughput);
  };
}

/** The cost of delivering all of an origin's lines as fast as the agent can. */
export async function measureThroughput(trial: Trial): Promise<Measurement> {
  const { cpuSeconds, peakRssBytes, lineCount } = await trial.waitForDelivery();
  await trial.verify();
  const figures = {
    linesPerCpuSecond: lineCount / cpuSeconds,
    cpuMicrosecondsPerLine: (cpuSeconds * 1e6) / lineCount,
    ...trial.destination.costs(),
    peakRssMib: peakRssBytes / MIB,
  };
  return { figures, timeline: trial.timeline };
}

export function writeBacklog(shape: BacklogShape, { seed, directory }: WorkContext): LogFiles {
  const files = new LogFiles(join(directory, 'logs'), { format: shape.format });
  for (const { sourceIndex, lines, nextTimeMs } of backlogBatches(shape, seed)) {
    files.append(sourceIndex, lines, nextTimeMs);
  }
  files.close();
  return files;
}

/** Each container's lines in turn. */
export function* backlogBatches(shape: BacklogShape, seed: number): Iterable<LineBatch> {
  const generateLine = createLineGenerator({ ...shape, seed });
  const random = new Random(seed);
  const linesPerContainer = Math.ceil(shape.lineCount / shape.containerCount);
  let lineNumber = 0;
  for (let sourceIndex = 0; sourceIndex < shape.containerCount; sourceIndex++) {
    let timeMs = FIRST_LINE_TIME_MS;
    for (let remaining = linesPerContainer; remaining > 0; remaining -= LINES_PER_BATCH) {
      const lines = Array.from({ length: Math.min(remaining, LINES_PER_BATCH) }, () =>
        generateLine(lineNumber++),
      );
      yield { sourceIndex, lines, nextTimeMs: () => (timeMs += random.between(0, MAX_LINE_GAP_MS)) };
    }
  }
}
