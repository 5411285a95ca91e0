import { join } from 'node:path';
import { createLineGenerator } from '../../test/support/workload.ts';
import { LogFiles } from '../log-files.ts';
import { MIB } from '../markdown.ts';
import { runAtPace } from '../pace.ts';
import { FLUSH_INTERVAL_SECONDS, Trial } from '../trial.ts';
import { START_UP_SECONDS } from './live-traffic.ts';
import type { Work } from './scenario.ts';

const LINES_PER_POD = 100;
const POD_LIFE_SECONDS = FLUSH_INTERVAL_SECONDS + 5;
/** Time for the agent to close and forget the last pods. */
const SETTLE_SECONDS = 30;
const TICK_MS = 20;

/** Short-lived pods that each log a little and are then deleted. */
export function churn(shape: { podCount: number; podsPerSecond: number }): Work {
  return (context) => (agent) => {
    const files = new LogFiles(join(context.directory, 'logs'));
    const generateLine = createLineGenerator({ seed: context.seed });
    const durationSeconds = (shape.podCount * context.scale) / shape.podsPerSecond;
    return Trial.run({ ...context, agent, origin: files }, async (trial) => {
      const pace = {
        perSecond: shape.podsPerSecond,
        durationSeconds,
        tickMs: TICK_MS,
        onTick: trial.observe,
      };
      const createPods = (): Promise<void> =>
        runAtPace(pace, (pod) => {
          const lines = Array.from({ length: LINES_PER_POD }, (_, line) =>
            generateLine(pod * LINES_PER_POD + line),
          );
          files.append(pod, lines);
        });
      const removePods = async (): Promise<void> => {
        await trial.wait(POD_LIFE_SECONDS);
        await runAtPace(pace, (pod) => files.remove(pod));
      };

      await trial.wait(START_UP_SECONDS);
      await Promise.all([createPods(), removePods()]);
      await trial.waitForDelivery();
      await trial.wait(SETTLE_SECONDS);
      const end = trial.sample();
      await trial.verify();
      const figures = {
        peakRssMib: end.peakRssBytes / MIB,
        finalDescriptors: end.descriptors,
        finalPositionKib: end.positionFileBytes / 1024,
      };
      return { figures, timeline: trial.timeline };
    });
  };
}
