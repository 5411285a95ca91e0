import { OutputClosedError } from '../api/output.ts';
import type { Config } from '../config/schema.ts';
import { Pipeline } from '../engine/pipeline.ts';
import { claimDataDirectory } from '../storage/data-directory.ts';
import type { Log } from '../telemetry/log.ts';
import { createLog, writeToStderr } from '../telemetry/logger.ts';
import { progressReporter, summarise } from './report.ts';
import { StatusLine } from './status-line.ts';

const TICK_MS = 200;
/** What a shell reports for a program that SIGPIPE ended. */
const CLOSED_OUTPUT_STATUS = 141;

export interface RunOptions {
  readonly once: boolean;
  /** With `once`, how long a destination may fail before the run ends without it. */
  readonly giveUpAfterMs: number;
}

/** Returns a function that says whether a signal has come. */
function stopOnSignals(pipeline: Pipeline, log: Log, graceMs: number): () => boolean {
  let signalled = false;
  const stop = (signal: string): void => {
    if (!signalled) log.info(`${signal}: delivering what is buffered, for up to ${graceMs / 1000}s`);
    // A second Ctrl-C ends the wait. A second SIGTERM does not: supervisors often send it twice.
    if (!signalled || signal === 'SIGINT') pipeline.stop(signalled ? 0 : graceMs);
    signalled = true;
  };
  process.on('SIGTERM', stop).on('SIGINT', stop).on('SIGHUP', stop);
  return () => signalled;
}

/** Shows the progress of a `--once` run, and ends it when only failing destinations are left. */
function superviseOnce(
  pipeline: Pipeline,
  giveUpAfterMs: number,
  statusLine: StatusLine | undefined,
): NodeJS.Timeout {
  const progress = progressReporter(pipeline);
  let ticks = 0;
  return setInterval(() => {
    statusLine?.show(progress());
    if (++ticks % 5 !== 0) return;
    const busy = pipeline.status().outputs.filter((output) => output.bufferBytes > 0);
    if (busy.length > 0 && busy.every((output) => output.failingForMs > giveUpAfterMs)) pipeline.stop(0);
  }, TICK_MS);
}

/** Runs the agent and returns its exit status. */
export async function runAgent(config: Config, { once, giveUpAfterMs }: RunOptions): Promise<number> {
  const statusLine = process.stderr.isTTY ? new StatusLine() : undefined;
  const log = await createLog(config.logLevel, statusLine && ((line) => statusLine.printAbove(line)));
  const release = await claimDataDirectory(config.dataDirectory);
  try {
    const pipeline = new Pipeline(config, { log, once });
    const signalled = stopOnSignals(pipeline, log, config.shutdownGraceMs);
    if (config.listen) {
      const { serveTelemetry } = await import('../telemetry/http-server.ts');
      const { port } = await serveTelemetry(pipeline, config.listen);
      log.info(`serving /metrics and /healthz on ${config.listen.host}:${port}`);
    }
    const outputs = config.outputs.map(({ name }) => name).join(', ');
    log.info(`shipping to ${outputs}; buffers and positions are in ${config.dataDirectory}`);
    // A bar would be torn apart by records printed to the same terminal.
    const printsRecords =
      process.stdout.isTTY && config.outputs.some(({ plugin }) => plugin.type === 'stdout');
    const supervisor = once
      ? superviseOnce(pipeline, giveUpAfterMs, printsRecords ? undefined : statusLine)
      : undefined;
    const startMs = performance.now();
    const buffersEmpty = await pipeline.run().finally(() => clearInterval(supervisor));
    statusLine?.show('');
    const { lines, complete } = summarise(pipeline, buffersEmpty, performance.now() - startMs);
    if (once) writeToStderr(`${lines.join('\n')}\n`);
    else log.info(`stopped. ${lines.join(' ')}`);
    return once && (!complete || signalled()) ? 1 : 0;
  } catch (error) {
    if (!(error instanceof OutputClosedError)) throw error;
    // A lone output's reader, such as `head`, stops on purpose. Other outputs were cut short by it.
    log[config.outputs.length > 1 ? 'error' : 'debug'](`stopped: ${error.message}`);
    return CLOSED_OUTPUT_STATUS;
  } finally {
    release();
  }
}
