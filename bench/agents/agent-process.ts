import { spawn, type ChildProcess } from 'node:child_process';
import { closeSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { TEST_AWS_ENV } from '../../test/support/loopback.ts';
import { readProcessUsage, type ProcessUsage } from './process-usage.ts';

const QUOTED_LOG_CHARACTERS = 2000;
const SHUTDOWN_TIMEOUT_MS = 60_000;

/** One run of an agent's binary, with static keys, a bare environment, and its output in `agent.log`. */
export class AgentProcess {
  private readonly logPath: string;
  private readonly child: ChildProcess;
  private readonly ended: Promise<void>;
  private ending: string | undefined;

  constructor(command: string, args: string[], stateDirectory: string, extraEnv: NodeJS.ProcessEnv = {}) {
    this.logPath = join(stateDirectory, 'agent.log');
    const log = openSync(this.logPath, 'a');
    const env = { PATH: process.env.PATH, HOME: stateDirectory, ...TEST_AWS_ENV, ...extraEnv };
    this.child = spawn(command, args, { stdio: ['ignore', log, log], env });
    closeSync(log);

    const killOnExit = (): void => void this.child.kill('SIGKILL');
    // First, so that the agent cannot recreate directories that other exit handlers delete.
    process.prependOnceListener('exit', killOnExit);
    this.ended = new Promise((resolve) => {
      const end = (ending: string): void => {
        this.ending = ending;
        process.off('exit', killOnExit);
        resolve();
      };
      this.child.once('error', (error) => end(error.message));
      this.child.once('exit', (code, signal) => end(signal ?? `status ${code}`));
    });
  }

  usage(): ProcessUsage {
    this.assertRunning();
    return readProcessUsage(this.child.pid!);
  }

  assertRunning(): void {
    if (this.ending !== undefined) throw this.failure(`The agent ended by itself (${this.ending})`);
  }

  /** An error that quotes the end of the agent's own log. */
  failure(problem: string): Error {
    const logTail = readFileSync(this.logPath, 'utf8').slice(-QUOTED_LOG_CHARACTERS);
    return new Error(`${problem}. Its log ends:\n${logTail}`);
  }

  async kill(): Promise<void> {
    this.child.kill('SIGKILL');
    await this.ended;
  }

  /** Sends SIGTERM, and fails unless the agent then exits cleanly. */
  async shutDown(): Promise<void> {
    this.assertRunning();
    this.child.kill('SIGTERM');
    const timeout = setTimeout(() => void this.kill(), SHUTDOWN_TIMEOUT_MS);
    await this.ended;
    clearTimeout(timeout);
    if (this.child.exitCode !== 0) throw this.failure(`After SIGTERM the agent ended with ${this.ending}`);
  }
}
