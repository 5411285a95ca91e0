import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import manifest from '../../package.json' with { type: 'json' };
import { duration } from '../api/options.ts';
import { adHocConfig } from '../config/ad-hoc.ts';
import { loadConfig } from '../config/load.ts';
import { stateDirectory, type Config, type PluginRegistry } from '../config/schema.ts';
import { UserError } from '../errors.ts';
import type { Selection } from './buffer.ts';
import { formatCount } from './format.ts';
import { runAgent } from './run.ts';

interface Flags {
  config?: string;
  dataDir?: string;
  to?: string;
  format?: string;
  once?: boolean;
  giveUpAfter?: number;
  output?: string;
  json?: boolean;
}

const CONFIG_FLAG = ['-c, --config <file>', 'the YAML configuration'] as const;
const DATA_DIR_FLAG = ['--data-dir <dir>', 'where buffers and positions are kept'] as const;
const GIVE_UP_AFTER_MS = 60_000;

function parseDurationMs(written: string): number {
  const result = duration('0', '365d').safeParse(written);
  if (!result.success) throw new InvalidArgumentError(`It ${result.error.issues[0]!.message}.`);
  return result.data;
}

function temporaryDirectory(): string {
  const directory = mkdtempSync(join(tmpdir(), 'tailrace-'));
  process.once('exit', () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

function configToRun(paths: string[], flags: Flags, plugins: PluginRegistry): Config {
  const { config: file, to, format, dataDir } = flags;
  let config: Config;
  if (file !== undefined && paths.length === 0 && to === undefined && format === undefined) {
    config = loadConfig(file, plugins);
  } else if (file === undefined && paths.length > 0 && to) {
    config = adHocConfig({ paths, to, format }, plugins);
    // Like cat, printing starts from the beginning each time.
    if (dataDir === undefined && config.outputs[0]!.plugin.type === 'stdout')
      return { ...config, dataDirectory: temporaryDirectory() };
  } else {
    throw new UserError('use either "tailrace run -c FILE" or "tailrace run PATH… --to URL"');
  }
  return dataDir === undefined ? config : { ...config, dataDirectory: resolve(dataDir) };
}

function dataDirectoryToInspect({ dataDir, config, to, format }: Flags, plugins: PluginRegistry): string {
  if (dataDir !== undefined) return dataDir;
  if (config !== undefined && to !== undefined) throw new UserError('use either -c FILE or --to URL');
  if (config !== undefined) return loadConfig(config, plugins).dataDirectory;
  // The paths that a run reads have no bearing on where its state is.
  return to ? adHocConfig({ paths: ['*'], to, format }, plugins).dataDirectory : stateDirectory();
}

/** Runs the command line and returns the exit status. */
export async function runProgram(argv: readonly string[], plugins: PluginRegistry): Promise<number> {
  let status = 0;
  const program = new Command('tailrace')
    .description('Ships container logs without losing them.')
    .version(manifest.version);

  program
    .command('run')
    .description('ship logs, as a configuration file says or from PATHs to one target')
    .argument('[path...]', 'log files or globs (quote them, so that new files are found)')
    .option(...CONFIG_FLAG)
    .option(
      '--to <url>',
      's3://BUCKET/PREFIX, kinesis://STREAM, forward://HOST:PORT, a directory, or - for standard output',
    )
    .option('--format <format>', 'with --to: json (the default) or raw')
    .option(...DATA_DIR_FLAG)
    .option('--once', 'ship what is there now; exit 0 only if all of it is delivered')
    .option(
      '--give-up-after <duration>',
      'with --once: how long a destination may fail (default: 60s)',
      parseDurationMs,
    )
    .action(async (paths: string[], flags: Flags) => {
      const options = { once: !!flags.once, giveUpAfterMs: flags.giveUpAfter ?? GIVE_UP_AFTER_MS };
      status = await runAgent(configToRun(paths, flags, plugins), options);
    });

  program
    .command('check')
    .description('validate a configuration file and report all its errors')
    .requiredOption(...CONFIG_FLAG)
    .action(({ config: file }: Flags) => {
      const { inputs, filters, outputs } = loadConfig(file!, plugins);
      const counts = [
        formatCount(inputs.length, 'input'),
        formatCount(filters.length, 'filter'),
        formatCount(outputs.length, 'output'),
      ];
      console.log(`${file} is valid: ${counts.join(', ')}.`);
    });

  const buffer = program
    .command('buffer')
    .description('inspect waiting and set-aside chunks, and requeue them');
  type BufferAction = (
    commands: typeof import('./buffer.ts'),
    selection: Selection,
    flags: Flags,
  ) => Promise<number> | number;
  const bufferCommand = (name: string, description: string, action: BufferAction): Command =>
    buffer
      .command(name)
      .description(description)
      .argument('[id...]', 'chunk ids or their beginnings (default: all)')
      .option(...CONFIG_FLAG)
      .option(...DATA_DIR_FLAG)
      .option('--to <url>', 'the target of a "run --to"')
      .option('--format <format>', 'with --to: the format of that run')
      .option('--output <name>', 'only the chunks of this output')
      .action(async (ids: string[], flags: Flags) => {
        const dataDirectory = dataDirectoryToInspect(flags, plugins);
        status = await action(
          await import('./buffer.ts'),
          { dataDirectory, ids, output: flags.output },
          flags,
        );
      });
  bufferCommand('ls', 'list chunks, with the reason for each one set aside', (commands, selection, flags) =>
    commands.listChunks(selection, !!flags.json),
  ).option('--json', 'one JSON object per chunk');
  bufferCommand('cat', 'print the records of chunks', (commands, selection) =>
    commands.printChunks(selection),
  );
  bufferCommand('replay', 'send set-aside chunks again', (commands, selection) =>
    commands.replayChunks(selection),
  );

  await program.parseAsync(argv);
  return status;
}
