import { formatNumber } from './markdown.ts';

/** In the order that the report shows them. */
export const METRICS = {
  linesPerCpuSecond: { title: 'lines per CPU-second', decimals: 0 },
  cpuMicrosecondsPerLine: { title: 'CPU per line, µs', decimals: 2 },
  bytesPerLine: { title: 'bytes sent per line', decimals: 1 },
  recordsPerThousandLines: { title: 'records per 1,000 lines', decimals: 2 },
  shards: { title: 'shards for 30,000 lines/s', decimals: 0 },
  cores: { title: 'cores, with start-up and drain', decimals: 3 },
  warmCores: { title: 'cores, once warm', decimals: 3 },
  idleCorePercent: { title: '% of a core', decimals: 2 },
  medianDelaySeconds: { title: 'delay p50, s', decimals: 1 },
  p99DelaySeconds: { title: 'delay p99, s', decimals: 1 },
  recoverySeconds: { title: 'recovery, s', decimals: 1 },
  peakRssMib: { title: 'peak RSS, MiB', decimals: 0 },
  finalDescriptors: { title: 'descriptors at the end', decimals: 0 },
  finalPositionKib: { title: 'positions at the end, KiB', decimals: 1 },
};

export type MetricName = keyof typeof METRICS;
export type Figures = Partial<Record<MetricName, number>>;

export const METRIC_NAMES = Object.keys(METRICS) as MetricName[];

export function formatFigure(name: MetricName, value: number): string {
  return formatNumber(value, METRICS[name].decimals);
}

/** The nearest-rank quantile of values in ascending order. */
export function quantile(sortedValues: ArrayLike<number>, fraction: number): number | undefined {
  return sortedValues[Math.max(0, Math.ceil(sortedValues.length * fraction) - 1)];
}

export function medianFigures(runs: Figures[]): Figures {
  const medians: Figures = {};
  for (const name of METRIC_NAMES) {
    const values = Float64Array.from(runs.flatMap((figures) => figures[name] ?? [])).sort();
    // The two middle values are the same one when the count is odd.
    const middle = (values.length - 1) / 2;
    if (values.length > 0) medians[name] = (values[Math.floor(middle)]! + values[Math.ceil(middle)]!) / 2;
  }
  return medians;
}
