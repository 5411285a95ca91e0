import { MIB } from '../markdown.ts';
import { Trial } from '../trial.ts';
import { LiveTraffic, START_UP_SECONDS, type TrafficShape } from './live-traffic.ts';
import type { Work } from './scenario.ts';

const HEALTHY_SECONDS = 15;

/** Steady traffic while the destination refuses connections for the shape's duration, then the drain. */
export function outage(shape: TrafficShape): Work {
  return (context) => (agent) => {
    const traffic = new LiveTraffic(shape, context);
    return Trial.run({ ...context, agent, origin: traffic.files }, async (trial) => {
      await trial.wait(START_UP_SECONDS);
      await traffic.write(HEALTHY_SECONDS, trial.observe);
      await trial.destination.stop();
      await traffic.write(shape.durationSeconds * context.scale, trial.observe);
      await trial.destination.restart();
      const restored = trial.sample();
      const drained = await trial.waitForDelivery();
      await trial.verify();
      const figures = {
        recoverySeconds: drained.elapsedSeconds - restored.elapsedSeconds,
        peakRssMib: drained.peakRssBytes / MIB,
      };
      return { figures, timeline: trial.timeline };
    });
  };
}
