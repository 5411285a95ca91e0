import { pino } from 'pino';
import { onTestFinished } from 'vitest';
import { builtInPlugins } from '../../plugins/index.ts';
import type { PluginRegistry } from '../../src/config/schema.ts';
import { describeProblem, validateConfig } from '../../src/config/validate.ts';
import { Pipeline } from '../../src/engine/pipeline.ts';
import { realDisk, type Disk } from '../../src/storage/disk.ts';
import { Log } from '../../src/telemetry/log.ts';

export interface AgentSetup {
  /** What a YAML file would hold. */
  config: Record<string, unknown>;
  /** Added to the built-in ones. */
  plugins?: Partial<PluginRegistry>;
  once?: boolean;
  disk?: Disk;
}

/** Runs a pipeline in this process, where its counters can be read and its disk and clock replaced. */
export function startAgent({ config: document, plugins = {}, once = false, disk = realDisk }: AgentSetup) {
  const config = validateConfig(document, {
    inputs: [...builtInPlugins.inputs, ...(plugins.inputs ?? [])],
    filters: [...builtInPlugins.filters, ...(plugins.filters ?? [])],
    outputs: [...builtInPlugins.outputs, ...(plugins.outputs ?? [])],
  });
  if (Array.isArray(config)) throw new Error(config.map(describeProblem).join('\n'));
  const messages: string[] = [];
  const log = new Log(pino({ level: 'info' }, { write: (line) => void messages.push(JSON.parse(line).msg) }));
  disk.makeDirectory(config.dataDirectory);
  const pipeline = new Pipeline(config, { log, once, disk });
  /** Resolves to whether the buffers were empty at the end. */
  const finished = pipeline.run();
  const stop = (graceMs?: number) => {
    pipeline.stop(graceMs);
    return finished;
  };
  onTestFinished(async () => {
    await stop(0).catch(() => {});
  });
  return { pipeline, counters: pipeline.counters, messages, finished, stop };
}

/** Like `run --once`. */
export async function runOnce(setup: AgentSetup) {
  const agent = startAgent({ ...setup, once: true });
  return { ...agent, buffersEmpty: await agent.finished };
}
