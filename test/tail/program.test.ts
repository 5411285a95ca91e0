import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { problemOf } from '../../plugins/inputs/tail/problem.ts';
import { Capture } from '../support/capture.ts';
import { PROJECT_ROOT } from '../support/cli.ts';
import { startAgent } from '../support/in-process-agent.ts';
import { scratch } from '../support/scratch.ts';
import { append, cri } from './rig.ts';

const RUN = `exec "$0" "$1" run --data-dir data --to - --format raw`;

/** Runs a shell script in which `RUN` starts the program. */
function shell(root: string, script: string) {
  const child = spawn('sh', ['-c', script, process.execPath, `${PROJECT_ROOT}/dist/tailrace.js`], {
    cwd: root,
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (text) => (output.stdout += text));
  child.stderr.on('data', (text) => (output.stderr += text));
  const exited = once(child, 'close').then(([status]) => ({ status, ...output }));
  onTestFinished(async () => {
    child.kill('SIGKILL');
    await exited;
  });
  return { output, exited };
}

function manyLogs() {
  const root = scratch();
  for (let index = 0; index < 300; index++) append(`${root}/logs/${index}.log`, `${index}\n`);
  return root;
}

test('with more logs than descriptors, those that fit ship and one error names the limit', async () => {
  const { output } = shell(manyLogs(), `ulimit -n 256; ${RUN} logs`);
  await expect.poll(() => output.stdout.split('\n').length).toBeGreaterThan(150);
  expect(output.stderr.match(/cannot read.*/g)).toEqual([expect.stringMatching(/256 open files.*ulimit -n/)]);
});

test('a single run ships more logs than there are descriptors', async () => {
  const { status, stdout, stderr } = await shell(manyLogs(), `ulimit -n 256; ${RUN} logs --once`).exited;
  expect([status, stdout.trim().split('\n').length]).toEqual([0, 300]);
  expect(stderr).not.toMatch(/cannot read|unreadable/);
});

test('files that may not be read share one cause, which has a remedy', () => {
  const denied = Object.assign(new Error('denied'), { code: 'EACCES' });
  expect(problemOf('cannot read a', denied)).toEqual({
    cause: 'EACCES',
    message: expect.stringContaining('run as a user'),
  });
});

test("a glob does not follow the agent's own output", async () => {
  const root = scratch();
  for (const name of ['a', 'out', 'err']) append(`${root}/logs/${name}.log`, `${name}\n`);
  await shell(root, `${RUN} logs --once >> logs/out.log 2>> logs/err.log`).exited;
  expect(fs.readFileSync(`${root}/logs/out.log`, 'utf8')).toBe('out\na\n');
});

test.for(['fifo', '/dev/stdin'])('a single run fails on %s, which is not a regular file', async (path) => {
  const root = scratch();
  execFileSync('mkfifo', [`${root}/fifo`]);
  const result = await shell(root, `${RUN} ${path} --once`).exited;
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('is not a regular file') });
});

function singleRuns(content: string) {
  const root = scratch();
  const path = `${root}/app.log`;
  append(path, content);
  const capture = new Capture();
  const start = (timeout: string) =>
    startAgent({
      once: true,
      plugins: { outputs: [capture.plugin('capture')] },
      config: {
        data_dir: `${root}/data`,
        inputs: [{ type: 'tail', paths: [path], poll_interval: '10ms', unfinished_timeout: timeout }],
        outputs: [{ type: 'capture' }],
      },
    });
  return { path, capture, start };
}

test.for([
  ['one\nha', 'lf\n'],
  [cri('one') + cri('ha', 'P'), cri('lf')],
] as const)('a single run waits for the end of a fresh line (%j)', async ([before, after]) => {
  const { path, capture, start } = singleRuns(before);
  const { finished } = start('1h');
  await expect.poll(() => capture.logs()).toEqual(['one']);
  append(path, after);
  await finished;
  expect(capture.logs()).toEqual(['one', 'half']);
});

test.for([
  ['1h', 1000],
  ['50ms', 2 ** 31 - 1],
] as const)(
  'a single run ships the unfinished line of a silent file (%s, time %i)',
  async ([timeout, time]) => {
    const { path, capture, start } = singleRuns('half');
    fs.utimesSync(path, time, time);
    await start(timeout).finished;
    expect(capture.logs()).toEqual(['half']);
  },
);

test("a single run leaves a busy file's unfinished line to the next", async () => {
  const { path, capture, start } = singleRuns('x');
  // A time ahead of the clock, and a write at every turn of the loop, keep the file from ever looking silent.
  const write = () => {
    append(path, 'x');
    fs.utimesSync(path, 2 ** 31 - 1, 2 ** 31 - 1);
    writer = setImmediate(write);
  };
  let writer = setImmediate(write);
  await start('500ms').finished.finally(() => clearImmediate(writer));
  append(path, '\n');
  await start('1h').finished;
  expect(capture.logs()).toEqual([fs.readFileSync(path, 'utf8').trim()]);
});
