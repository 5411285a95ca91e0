import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import type { z } from 'zod';
import type { FilterPlugin } from '../api/filter.ts';
import type { InputPlugin } from '../api/input.ts';
import { address, choice, duration, localPath, section, text, type OptionsOf } from '../api/options.ts';
import type { OutputPlugin } from '../api/output.ts';
import { bufferOptions } from '../buffer/options.ts';
import { deliveryOptions } from '../delivery/options.ts';

export interface PluginRegistry {
  readonly inputs: readonly InputPlugin[];
  readonly filters: readonly FilterPlugin[];
  readonly outputs: readonly OutputPlugin[];
}

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error'] as const;

/** Where an agent keeps its data when none is named. */
export function stateDirectory(): string {
  if (process.getuid?.() === 0 && !process.env.XDG_STATE_HOME) return '/var/lib/tailrace';
  return join(process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'tailrace');
}

export const agentOptions = {
  data_dir: localPath()
    .optional()
    .describe('Buffers and positions: /var/lib/tailrace for root, otherwise ~/.local/state/tailrace.'),
  log_level: choice(LOG_LEVELS)
    .prefault('info')
    .describe("The agent's own log, which goes to standard error."),
  shutdown_grace: duration('0', '1h')
    .prefault('20s')
    .describe(
      'How long to keep delivering after SIGTERM, SIGINT or SIGHUP. What is left waits for the next run.',
    ),
  http: section({
    listen: address().describe('Serves /metrics and /healthz. A port alone listens on loopback.'),
  }).optional(),
};

export const filterOptions = {
  match: text()
    .refine((pattern) => !pattern.includes(','), 'takes one pattern, not a list; use * or add another entry')
    .prefault('*')
    .describe('The tags that this applies to; `*` stands for any text.'),
};

export const outputOptions = {
  name: text()
    .regex(/^[a-z0-9][\w.-]{0,63}$/i, 'must be up to 64 letters, digits, dots, dashes and underscores')
    .optional()
    .describe('Names the buffer, positions and metrics of this output. The default is its type.'),
  ...filterOptions,
  flush_interval: duration('10ms', '1h')
    .prefault('10s')
    .describe("How often each source's records are sent."),
  buffer: bufferOptions.prefault({}),
  ...deliveryOptions,
};

/** All that an entry of `inputs`, `filters` or `outputs` takes besides its `type`. */
export function entryOptions(
  list: keyof PluginRegistry,
  plugin: InputPlugin | FilterPlugin | OutputPlugin,
): z.ZodRawShape {
  if (list === 'inputs') return plugin.options;
  if (list === 'filters') return { ...filterOptions, ...plugin.options };
  const defaults = Object.entries((plugin as OutputPlugin).defaults ?? {}).map(([name, value]) => {
    const option = outputOptions[name as keyof NonNullable<OutputPlugin['defaults']>];
    return [name, option.prefault(value)] as const;
  });
  return { ...outputOptions, ...Object.fromEntries(defaults), ...plugin.options };
}

export interface Entry<Plugin, Options = unknown> {
  readonly plugin: Plugin;
  readonly options: Options & Record<string, unknown>;
}

export interface OutputConfig extends Entry<OutputPlugin, OptionsOf<typeof outputOptions>> {
  readonly name: string;
}

export interface Config {
  readonly dataDirectory: string;
  readonly logLevel: (typeof LOG_LEVELS)[number];
  readonly shutdownGraceMs: number;
  readonly listen: { host: string; port: number } | undefined;
  readonly inputs: readonly Entry<InputPlugin>[];
  readonly filters: readonly Entry<FilterPlugin, OptionsOf<typeof filterOptions>>[];
  readonly outputs: readonly OutputConfig[];
}

export function agentConfig(options: OptionsOf<typeof agentOptions>): Omit<Config, keyof PluginRegistry> {
  return {
    dataDirectory: resolve(options.data_dir ?? stateDirectory()),
    logLevel: options.log_level,
    shutdownGraceMs: options.shutdown_grace,
    listen: options.http?.listen,
  };
}
