import { spawnSync } from 'node:child_process';
import { appendFileSync, mkdirSync, readdirSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { startAggregator } from '../forward/peers.ts';
import { readDirectoryObjects } from '../outputs/objects.ts';
import { PROJECT_ROOT, runCli, spawnCli, writeConfig } from '../support/cli.ts';
import { S3Stub } from '../support/s3-stub.ts';
import { scratch } from '../support/scratch.ts';

function workspace() {
  const cwd = scratch();
  writeFileSync(join(cwd, 'app.log'), 'one\ntwo\n');
  return { cwd, env: { XDG_STATE_HOME: join(cwd, 'state') } };
}

test('check accepts a valid file, and lists the errors of a wrong one', async () => {
  const options = workspace();
  writeConfig(options.cwd, { inputs: [{ type: 'tail', paths: ['app.log'] }], outputs: [{ type: 'stdout' }] });
  writeFileSync(join(options.cwd, 'bad.yaml'), 'inputs:\n  - type: tail\noutputs:\n  - type: s3\n');
  expect(await runCli(['check', '-c', 'tailrace.yaml'], options)).toEqual({
    status: 0,
    stdout: 'tailrace.yaml is valid: 1 input, 0 filters, 1 output.\n',
    stderr: '',
  });
  const stderr = 'bad.yaml:2: inputs[0].paths: is required\nbad.yaml:4: outputs[0].bucket: is required\n';
  for (const command of ['check', 'run']) {
    expect(await runCli([command, '-c', 'bad.yaml'], options)).toEqual({ status: 1, stdout: '', stderr });
  }
});

test('a second run to the same directory ships only what is new, and another target gets everything', async () => {
  const options = workspace();
  const ship = (target: string) =>
    runCli(['run', '*.log', '--to', target, '--format', 'raw', '--once'], options);
  const shipped = (target: string) =>
    [...readDirectoryObjects(join(options.cwd, target)).values()].map((gzip) => gunzipSync(gzip).toString());
  expect(await ship('out')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('file: delivered 2 records'),
  });
  appendFileSync(join(options.cwd, 'app.log'), 'three\n');
  await ship('out');
  await ship('other');
  expect(shipped('out')).toEqual(['one\ntwo\n', 'three\n']);
  expect(shipped('other')).toEqual(['one\ntwo\nthree\n']);
});

test('--to s3:// takes its endpoint from the environment', async () => {
  const stub = await S3Stub.start();
  onTestFinished(() => stub.stop());
  const { cwd, env } = workspace();
  const args = ['run', 'app.log', '--to', 's3://logs/team/a', '--once'];
  expect((await runCli(args, { cwd, env: { ...env, AWS_ENDPOINT_URL: stub.endpoint } })).status).toBe(0);
  expect(stub.attempts).toMatchObject([{ bucket: 'logs', key: expect.stringMatching(/^team\/a\/files\//) }]);
});

test('--to - prints the records and nothing else on standard output', async () => {
  const result = await runCli(['run', 'app.log', '--to', '-', '--format', 'raw', '--once'], workspace());
  expect(result).toMatchObject({ status: 0, stdout: 'one\ntwo\n' });
});

test('--to - keeps no state unless --data-dir is given', async () => {
  const { cwd, env } = workspace();
  const TMPDIR = join(cwd, 'tmp');
  mkdirSync(TMPDIR);
  const print = async (...flags: string[]) => {
    const args = ['run', 'app.log', '--to', '-', '--format', 'raw', '--once', ...flags];
    return (await runCli(args, { cwd, env: { ...env, TMPDIR } })).stdout;
  };
  expect([await print(), await print()]).toEqual(['one\ntwo\n', 'one\ntwo\n']);
  expect(readdirSync(TMPDIR)).toEqual([]);
  expect([await print('--data-dir', 'data'), await print('--data-dir', 'data')]).toEqual(['one\ntwo\n', '']);
});

test('naming the default format resumes the same run', async () => {
  const options = workspace();
  await runCli(['run', 'app.log', '--to', 'out', '--once'], options);
  const { stderr } = await runCli(['run', 'app.log', '--to', 'out/', '--format', 'JSON', '--once'], options);
  expect(stderr).toContain('Read 0 new records');
});

test('buffer commands find the chunks of a failed --to run', async () => {
  const options = workspace();
  const to = ['--to', 'app.log/out'];
  await runCli(['run', 'app.log', ...to, '--once', '--give-up-after', '0'], options);
  expect((await runCli(['buffer', 'ls', ...to], options)).stdout).toMatch(/file +waiting/);
  expect(await runCli(['buffer', 'ls'], options)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--to URL'),
  });
  expect(await runCli(['buffer', 'ls', ...to, '--output', 's3'], options)).toMatchObject({
    status: 1,
    stderr: expect.stringMatching(/no output is named "s3".* has file/),
  });
});

test('SIGHUP delivers what is buffered', async () => {
  const options = workspace();
  const config = writeConfig(options.cwd, {
    inputs: [{ type: 'tail', paths: ['app.log'] }],
    outputs: [
      { type: 'stdout', flush_interval: '20ms' },
      { type: 'file', path: 'out', flush_interval: '1h' },
    ],
  });
  const agent = spawnCli(['run', '-c', config], options);
  await expect.poll(() => agent.output.stdout).toContain('two');
  expect(await agent.kill('SIGHUP')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('file: delivered 2 records'),
  });
});

test('a closed standard output ends the run quietly', async () => {
  const options = workspace();
  appendFileSync(join(options.cwd, 'app.log'), 'a line\n'.repeat(200_000));
  const agent = spawnCli(['run', 'app.log', '--to', '-'], options);
  agent.child.stdout.destroy();
  const { status, stderr } = await agent.exited;
  expect(status).toBe(141);
  expect(stderr).not.toMatch(/error|warn|EPIPE/);
});

test.each(['filesystem', 'memory'])('losing the data_dir of a %s buffer ends the run', async (type) => {
  const options = workspace();
  const config = writeConfig(options.cwd, {
    inputs: [{ type: 'tail', paths: ['app.log'], poll_interval: '20ms' }],
    outputs: [{ type: 'stdout', flush_interval: '50ms', buffer: { type } }],
  });
  const agent = spawnCli(['run', '-c', config], options);
  await expect.poll(() => agent.output.stdout).toContain('two');
  // Unlike a recursive removal, this cannot race with the agent's writes.
  renameSync(join(options.cwd, 'data'), join(options.cwd, 'gone'));
  appendFileSync(join(options.cwd, 'app.log'), 'three\n');
  expect(await agent.exited).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('was deleted while in use. Start the agent again'),
  });
});

test.each([
  [['run'], 'use either'],
  [['run', 'app.log'], 'use either'],
  [['run', 'app.log', '--to', 'ftp://host'], '--to takes'],
  [['run', 'app.log', '--to', 'out', '--format', 'xml'], 'format: must be one of json, raw'],
  [['run', 'app.log', '--to', 'out', '--data-dir', 'app.log/data'], 'cannot use data_dir'],
  [['run', 'missing.log', '--to', 'out', '--once'], 'missing.log does not exist'],
  [['run', 'app.log', '--to', 's3:/logs', '--once'], '--to takes s3://BUCKET'],
  [['run', 'app.log', '--to', 'file://out/x', '--once'], 'file:///srv/out'],
  [['buffer', 'ls', '--data-dir', '.'], 'is no data_dir'],
  [['check', '-c', 'missing.yaml'], 'missing.yaml: cannot be read'],
])('%j fails with its cause and no stack trace', async (args, cause) => {
  const { status, stderr } = await runCli(args, workspace());
  expect(status).toBe(1);
  expect(stderr).toContain(cause);
  expect(stderr).not.toMatch(/^\s+at /m);
});

test('http.listen serves health and the counters', async () => {
  const options = workspace();
  const config = writeConfig(options.cwd, {
    http: { listen: '127.0.0.1:0' },
    inputs: [{ type: 'tail', paths: ['app.log'], tag: 'odd"tag', max_line_size: 16 }],
    outputs: [{ type: 'file', path: 'out', flush_interval: '50ms' }],
  });
  appendFileSync(join(options.cwd, 'app.log'), `${'x'.repeat(20)}\n`);
  const agent = spawnCli(['run', '-c', config], options);
  await expect.poll(() => agent.output.stderr).toContain('serving /metrics');
  const origin = `http://${/127\.0\.0\.1:\d+/.exec(agent.output.stderr)![0]}`;
  const metrics = () => fetch(`${origin}/metrics`).then((response) => response.text());
  await expect.poll(metrics).toContain('tailrace_records_delivered_total{output="file"} 4\n');
  expect(await metrics()).toContain('tailrace_anomalies_total{source="odd\\"tag",reason="partial"} 1\n');
  expect((await fetch(`${origin}/healthz`)).status).toBe(200);
  expect((await agent.kill('SIGTERM')).status).toBe(0);
});

test.skipIf(process.platform !== 'linux')('a terminal gets readable logs and a progress bar', () => {
  const { cwd, env } = workspace();
  // The destination cannot be written, so the run lasts until the bar has been drawn.
  const command = `"$NODE" "$PROGRAM" run app.log --to app.log/out --once --give-up-after 1s`;
  const { stdout } = spawnSync('script', ['-qec', command, '/dev/null'], {
    cwd,
    env: {
      ...env,
      PATH: process.env.PATH,
      NODE: process.execPath,
      PROGRAM: join(PROJECT_ROOT, 'dist/tailrace.js'),
    },
    encoding: 'utf8',
  });
  expect(stdout).toMatch(/\[\d\d:\d\d:\d\d\] .*INFO.*shipping to file/);
  expect(stdout).toMatch(/░{20} +0% {2}0 records delivered/);
  expect(stdout).not.toContain('{"level"');
});

test('no environment variable makes the YAML parser print the configuration', async () => {
  const { cwd } = workspace();
  writeConfig(cwd, { inputs: [{ type: 'forward', shared_key: 'hunter2' }], outputs: [{ type: 'stdout' }] });
  const result = await runCli(['check', '-c', 'tailrace.yaml'], {
    cwd,
    env: { LOG_STREAM: 'app', LOG_TOKENS: '1' },
  });
  expect(result.stdout + result.stderr).toBe('tailrace.yaml is valid: 1 input, 0 filters, 1 output.\n');
});

test('--to forward:// sends to an aggregator', async () => {
  const { port, capture } = await startAggregator();
  const result = await runCli(
    ['run', 'app.log', '--to', `forward://127.0.0.1:${port}`, '--once'],
    workspace(),
  );
  expect(result.status).toBe(0);
  await expect.poll(() => capture.logs()).toEqual(['one', 'two']);
});
