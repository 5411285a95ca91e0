import { MIB } from '../markdown.ts';
import { coresBetween } from '../timeline.ts';
import { Trial } from '../trial.ts';
import { writeBacklog } from './backlog.ts';
import type { Work } from './scenario.ts';

const LINES_PER_FILE = 10;
const SETTLE_SECONDS = 2;

/** Files that stay quiet once a few lines, which prove that the agent follows them all, have arrived. */
export function idle(shape: { containerCount: number; durationSeconds: number }): Work {
  return (context) => {
    const files = writeBacklog({ ...shape, lineCount: shape.containerCount * LINES_PER_FILE }, context);
    return (agent) =>
      Trial.run({ ...context, agent, origin: files }, async (trial) => {
        await trial.waitForDelivery();
        await trial.wait(SETTLE_SECONDS);
        const start = trial.sample();
        await trial.wait(shape.durationSeconds * context.scale);
        const end = trial.sample();
        await trial.verify();
        const figures = {
          idleCorePercent: 100 * coresBetween(start, end),
          peakRssMib: end.peakRssBytes / MIB,
        };
        return { figures, timeline: trial.timeline };
      });
  };
}
