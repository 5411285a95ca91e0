import { Counter, Gauge, Registry } from 'prom-client';
import type { DestinationStatus } from '../engine/destination.ts';
import type { PipelineStatus } from '../engine/pipeline.ts';
import { COUNTERS, type CounterName, type Counters } from './counters.ts';

type Gauges<Status> = Record<string, { help: string; value: (status: Status) => number }>;

export const AGENT_GAUGES: Gauges<PipelineStatus> = {
  lag_bytes: { help: 'Bytes of log files that have not been read.', value: (status) => status.lagBytes },
  held_bytes: {
    help: 'Unread bytes of deleted files that are kept open.',
    value: (status) => status.heldBytes,
  },
  unreadable_paths: {
    help: 'Files and directories that cannot be read.',
    value: (status) => status.problems.length,
  },
};

export const OUTPUT_GAUGES: Gauges<DestinationStatus> = {
  output_up: {
    help: '0 while the destination is being probed after failures.',
    value: (output) => Number(!output.down),
  },
  buffer_bytes: { help: 'Size of the chunks that are not delivered.', value: (output) => output.bufferBytes },
  buffer_limit_bytes: { help: 'The `max_size` of the buffer.', value: (output) => output.bufferLimitBytes },
  waiting_chunks: { help: 'Sealed chunks that await their turn.', value: (output) => output.waitingChunks },
  paused_sources: {
    help: 'Sources that this buffer is holding back.',
    value: (output) => output.pausedSources,
  },
};

/** The Prometheus registry is built for each scrape, so that the engine's own counting stays plain. */
export function snapshotRegistry(counters: Counters, status: PipelineStatus): Registry {
  const registry = new Registry();
  const registers = [registry];
  for (const [name, { help, labels }] of Object.entries(COUNTERS)) {
    const counter = new Counter<string>({
      name: `tailrace_${name}_total`,
      help,
      labelNames: labels,
      registers,
    });
    if (labels.join() === 'output')
      for (const output of status.outputs) counter.inc({ output: output.name }, 0);
    for (const series of counters.series(name as CounterName)) counter.inc(series.labels, series.value);
  }
  for (const [name, { help, value }] of Object.entries(AGENT_GAUGES)) {
    new Gauge({ name: `tailrace_${name}`, help, registers }).set(value(status));
  }
  for (const [name, { help, value }] of Object.entries(OUTPUT_GAUGES)) {
    const gauge = new Gauge({ name: `tailrace_${name}`, help, labelNames: ['output'], registers });
    for (const output of status.outputs) gauge.set({ output: output.name }, value(output));
  }
  return registry;
}
