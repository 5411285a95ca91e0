import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFailed, onTestFinished } from 'vitest';

const QUOTED_CHARACTERS = 3000;

/** Starts a peer that is killed when the test ends, and waits for it to log that it is ready. */
export async function startPeerProcess(command: string, args: string[], directory: string, ready: RegExp) {
  const child = spawn(command, args, { cwd: directory, env: { ...process.env, TMPDIR: directory } });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text) => (output += text));
  }
  const closed = once(child, 'close');
  onTestFailed(() => console.error(`${command} logged:\n${output.slice(-QUOTED_CHARACTERS)}`));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await closed;
  });

  const waitForLog = (pattern: RegExp) =>
    expect.poll(() => pattern.test(output), { message: `${pattern}` }).toBe(true);
  await expect.poll(() => ready.test(output) || child.exitCode !== null).toBe(true);
  expect(output).toMatch(ready);
  return { waitForLog };
}
