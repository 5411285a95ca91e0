export const COUNTERS = {
  records_read: { labels: [], help: 'Records that inputs have read.' },
  records_routed: { labels: ['output'], help: 'Records read for an output, before filters.' },
  records_recovered: { labels: ['output'], help: 'Records found in the buffer at start-up or replayed.' },
  records_filtered: { labels: ['output'], help: 'Records that filters removed.' },
  records_delivered: { labels: ['output'], help: 'Records that the destination has acknowledged.' },
  chunks_delivered: { labels: ['output'], help: 'Chunks that the destination has acknowledged.' },
  bytes_delivered: { labels: ['output'], help: 'Compressed bytes that the destination has acknowledged.' },
  retries: { labels: ['output'], help: 'Delivery attempts that failed and will be repeated.' },
  rejections: {
    labels: ['reason'],
    help: 'Messages and connections that a network input refused.',
  },
  disk_errors: { labels: [], help: 'Failed operations in the data directory.' },
  records_dropped: {
    labels: ['output', 'source', 'reason'],
    help: 'Records that were discarded or set aside.',
  },
  bytes_dropped: {
    labels: ['output', 'source', 'reason'],
    help: 'Encoded, uncompressed bytes of the dropped records.',
  },
  bytes_skipped: {
    labels: ['source', 'reason'],
    help: 'Bytes of log files that were never read as records.',
  },
  anomalies: { labels: ['source', 'reason'], help: 'Records shipped in an unusual form, and possible gaps.' },
} as const;

export type CounterName = keyof typeof COUNTERS;
export type Labels = { output?: string; source?: string; reason?: string };
export interface Series {
  labels: Labels;
  value: number;
}

/** Pods come and go for ever, so beyond this the longest-unchanged series merge into one source. */
const MAX_SERIES_PER_COUNTER = 1000;
const MERGED_SOURCE = '(other)';

export class Counters {
  private readonly families = new Map<CounterName, Map<string, Series>>();

  add(name: CounterName, labels: Labels, amount = 1): void {
    if (amount === 0) return;
    let family = this.families.get(name);
    if (!family) this.families.set(name, (family = new Map()));
    const key = `${labels.output}\n${labels.source}\n${labels.reason}`;
    const series = family.get(key) ?? { labels, value: 0 };
    series.value += amount;
    if (labels.source !== undefined) family.delete(key);
    family.set(key, series);
    if (family.size > MAX_SERIES_PER_COUNTER) this.mergeStalest(name, family);
  }

  series(name: CounterName): Series[] {
    return [...(this.families.get(name)?.values() ?? [])];
  }

  total(name: CounterName, where: Labels = {}): number {
    const conditions = Object.entries(where) as [keyof Labels, string][];
    return this.series(name)
      .filter(({ labels }) => conditions.every(([label, value]) => labels[label] === value))
      .reduce((sum, { value }) => sum + value, 0);
  }

  private mergeStalest(name: CounterName, family: Map<string, Series>): void {
    for (const [key, { labels, value }] of family) {
      if (labels.source === undefined || labels.source === MERGED_SOURCE) continue;
      family.delete(key);
      this.add(name, { ...labels, source: MERGED_SOURCE }, value);
      return;
    }
  }
}
