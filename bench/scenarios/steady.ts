import { MIB } from '../markdown.ts';
import { quantile } from '../metrics.ts';
import { coresBetween } from '../timeline.ts';
import { Trial } from '../trial.ts';
import { LiveTraffic, START_UP_SECONDS, type TrafficShape } from './live-traffic.ts';
import type { Work } from './scenario.ts';

const WARM_UP_FRACTION = 1 / 3;

/** A constant rate of lines, for the CPU that it takes and the delay to the destination. */
export function steady(shape: TrafficShape): Work {
  return (context) => (agent) => {
    const traffic = new LiveTraffic(shape, context);
    const durationSeconds = shape.durationSeconds * context.scale;
    return Trial.run({ ...context, agent, origin: traffic.files }, async (trial) => {
      await trial.wait(START_UP_SECONDS);
      await traffic.write(durationSeconds * WARM_UP_FRACTION, trial.observe);
      const warm = trial.sample();
      await traffic.write(durationSeconds * (1 - WARM_UP_FRACTION), trial.observe);
      const warmCores = coresBetween(warm, trial.sample());
      const { cpuSeconds, peakRssBytes } = await trial.waitForDelivery();

      const delaysSeconds: number[] = [];
      await trial.verify(({ lines, arrivalTimeMs }) => {
        for (const line of lines) delaysSeconds.push((arrivalTimeMs - traffic.writeTimeMsOf(line)) / 1000);
      });
      const sortedDelays = Float64Array.from(delaysSeconds).sort();
      const figures = {
        cores: cpuSeconds / durationSeconds,
        warmCores,
        ...trial.destination.costs(),
        medianDelaySeconds: quantile(sortedDelays, 0.5),
        p99DelaySeconds: quantile(sortedDelays, 0.99),
        peakRssMib: peakRssBytes / MIB,
      };
      return { figures, timeline: trial.timeline };
    });
  };
}
