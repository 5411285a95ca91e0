import type { Pipeline } from '../engine/pipeline.ts';
import type { Counters } from '../telemetry/counters.ts';
import { formatBytes, formatCount } from './format.ts';

const BAR_WIDTH = 20;

/** Returns a function that describes how far a `--once` run has come. */
export function progressReporter(pipeline: Pipeline): () => string {
  let totalBytes = 0;
  return () => {
    const { counters } = pipeline;
    const { lagBytes } = pipeline.status();
    totalBytes = Math.max(totalBytes, lagBytes);
    const accepted = counters.total('records_routed') + counters.total('records_recovered');
    const delivered = counters.total('records_delivered');
    const settled = delivered + counters.total('records_filtered') + counters.total('records_dropped');
    const done = accepted === 0 ? 0 : (1 - lagBytes / (totalBytes || 1)) * Math.min(1, settled / accepted);
    const bar = '█'.repeat(Math.round(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
    const percent = `${Math.floor(done * 100)}%`.padStart(4);
    return `${bar} ${percent}  ${formatCount(delivered, 'record')} delivered, ${formatBytes(lagBytes)} to read`;
  };
}

function totalsByReason(counters: Counters, name: 'records_dropped' | 'anomalies'): string {
  const reasons = new Set(counters.series(name).map(({ labels }) => labels.reason));
  return [...reasons].map((reason) => `${reason} ${counters.total(name, { reason })}`).join(', ');
}

export interface Summary {
  readonly lines: string[];
  /** Whether everything that was there has been delivered. */
  readonly complete: boolean;
}

export function summarise(pipeline: Pipeline, buffersEmpty: boolean, elapsedMs: number): Summary {
  const { counters } = pipeline;
  const { outputs, problems } = pipeline.status();
  const lines = [
    `Read ${formatCount(counters.total('records_read'), 'new record')} in ${(elapsedMs / 1000).toFixed(1)} s.`,
  ];
  for (const { name: output, bufferBytes, lastError } of outputs) {
    const total = (name: Parameters<Counters['total']>[0]): number => counters.total(name, { output });
    const size = `${formatCount(total('chunks_delivered'), 'chunk')}, ${formatBytes(total('bytes_delivered'))}`;
    const filtered = total('records_filtered') > 0 ? `; filtered ${total('records_filtered')}` : '';
    lines.push(
      `${output}: delivered ${formatCount(total('records_delivered'), 'record')} (${size})${filtered}.`,
    );
    if (bufferBytes > 0) {
      lines.push(
        `${output}: ${formatBytes(bufferBytes)} waits for the next run${lastError ? `: ${lastError}` : ''}.`,
      );
    }
  }
  const dropped = totalsByReason(counters, 'records_dropped');
  const anomalies = totalsByReason(counters, 'anomalies');
  const lostBytes = counters.total('bytes_skipped') - counters.total('bytes_skipped', { reason: 'nul' });
  if (lostBytes > 0) lines.push(`Lost before it could be read: ${formatBytes(lostBytes)}.`);
  if (dropped) lines.push(`Records dropped or set aside: ${dropped}.`);
  if (anomalies) lines.push(`Noted while reading: ${anomalies}.`);
  if (problems.length > 0)
    lines.push(`Could not read ${formatCount(problems.length, 'path')}; see the errors above.`);
  return { lines, complete: buffersEmpty && !dropped && lostBytes === 0 && problems.length === 0 };
}
