import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { TEST_AWS_ENV } from './loopback.ts';

export const PROJECT_ROOT = fileURLToPath(new URL('../..', import.meta.url));

export interface CliOptions {
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export function writeConfig(directory: string, config: Record<string, unknown>, name = 'tailrace.yaml') {
  const path = join(directory, name);
  writeFileSync(path, stringify({ data_dir: join(directory, 'data'), ...config }));
  return path;
}

/** Starts the built program. It is killed when the test ends. */
export function spawnCli(args: string[], { env, cwd }: CliOptions = {}) {
  const child = spawn(process.execPath, [join(PROJECT_ROOT, 'dist/tailrace.js'), ...args], {
    env: { PATH: process.env.PATH, ...TEST_AWS_ENV, ...env },
    cwd,
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.setEncoding('utf8').on('data', (text) => (output.stdout += text));
  child.stderr.setEncoding('utf8').on('data', (text) => (output.stderr += text));
  const exited = once(child, 'close').then(([status]) => ({ status: status as number | null, ...output }));
  const kill = (signal: NodeJS.Signals) => {
    child.kill(signal);
    return exited;
  };
  onTestFinished(async () => {
    await kill('SIGKILL');
  });
  return { child, output, exited, kill };
}

export function runCli(args: string[], options?: CliOptions) {
  return spawnCli(args, options).exited;
}
