import type { MetricName } from './metrics.ts';

/** A promise about one figure. `holds` is undefined when it needs the peer's figure and there is none. */
export interface Floor {
  metric: MetricName;
  title: string;
  holds(ours: number, peers: number | undefined): boolean | undefined;
}

export const FOUR_TIMES_THE_THROUGHPUT = ofRatio('linesPerCpuSecond', '≥ 4x', (ratio) => ratio >= 4);
export const THREE_TIMES_THE_THROUGHPUT = ofRatio('linesPerCpuSecond', '≥ 3x', (ratio) => ratio >= 3);
export const NO_MORE_BYTES = ofRatio('bytesPerLine', '≤ 1x', (ratio) => ratio <= 1);
export const HALF_THE_CPU = ofRatio('cores', '≤ 0.5x', (ratio) => ratio <= 0.5);
export const PROMPT_DELIVERY: Floor = {
  metric: 'p99DelaySeconds',
  title: '≤ 12',
  holds: (ours) => ours <= 12,
};
export const SMALL_RSS: Floor = { metric: 'peakRssMib', title: '≤ 128', holds: (ours) => ours <= 128 };
export const AGGREGATOR_RSS: Floor = { metric: 'peakRssMib', title: '≤ 256', holds: (ours) => ours <= 256 };
export const QUIET_WHEN_IDLE: Floor = {
  metric: 'idleCorePercent',
  title: '< 0.5',
  holds: (ours) => ours < 0.5,
};

function ofRatio(metric: MetricName, title: string, isMet: (ratio: number) => boolean): Floor {
  return { metric, title, holds: (ours, peers) => (peers === undefined ? undefined : isMet(ours / peers)) };
}
