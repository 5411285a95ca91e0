import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gunzipSync, inflateRawSync } from 'node:zlib';
import { globSync } from 'tinyglobby';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { deliverySuite } from '../outputs/delivery-suite.ts';
import { linesOfObjects } from '../outputs/objects.ts';
import { parseJsonLines } from '../support/capture.ts';
import { runCli, spawnCli } from '../support/cli.ts';
import { containerLogPath } from '../support/log-writer.ts';
import { isMinioAvailable, Minio } from '../support/minio.ts';
import { scratch } from '../support/scratch.ts';
import { createLineGenerator } from '../support/workload.ts';

const isCi = !!process.env.CI;
const hasConmon = spawnSync('conmon', ['--version']).status === 0;
const SYSTEM_LOGS = globSync(['/var/log/{dpkg,alternatives,bootstrap}.log', '/var/log/apt/*.log'], {
  absolute: true,
}).filter((path) => spawnSync('test', ['-r', path, '-a', '-s', path]).status === 0);

/** conmon runs this as its container runtime: it starts the "container" and reports its process id. */
const RUNTIME_SCRIPT = `#!/bin/sh
while [ $# -gt 0 ]; do [ "$1" = --pid-file ] && pid_file=$2; shift; done
(sleep 0.3; cat stderr.txt >&2 & cat stdout.txt; wait) &
printf %s $! > "$pid_file"
`;

describe.skipIf(!isMinioAvailable && !isCi)('with a real MinIO', () => {
  let minio: Minio;
  let buckets = 0;
  beforeAll(async () => void (minio = await Minio.start()));
  afterAll(() => minio?.dispose());

  const newBucketName = () => `logs-${buckets++}`;

  function command(paths: string[], bucket: string, flags: string[] = [], env = {}) {
    const args = ['run', ...paths, '--to', `s3://${bucket}`, '--data-dir', scratch(), '--once', ...flags];
    return [args, { env: { AWS_ENDPOINT_URL: minio.endpoint, ...env } }] as const;
  }

  /** Ships the files and returns the objects' content, having checked that each is one valid gzip member. */
  async function ship(paths: string[], format: string) {
    const bucket = newBucketName();
    await minio.createBucket(bucket);
    expect((await runCli(...command(paths, bucket, ['--format', format]))).status).toBe(0);
    const objects = await minio.readAll(bucket);
    for (const gzip of objects.values()) {
      execFileSync('gzip', ['-t'], { input: gzip });
      expect(inflateRawSync(gzip.subarray(10)).length).toBe(gunzipSync(gzip).length);
    }
    return [...objects].map(([key, gzip]) => ({ key, content: gunzipSync(gzip) }));
  }

  deliverySuite('s3', async () => {
    const bucket = newBucketName();
    await minio.createBucket(bucket);
    return {
      output: { type: 's3', bucket, endpoint: minio.endpoint },
      received: async () => linesOfObjects(await minio.readAll(bucket)),
      setFailing: (failing) => (failing ? minio.stop() : minio.restart()),
    };
  });

  test.skipIf(SYSTEM_LOGS.length === 0)("this machine's own logs arrive byte for byte", async () => {
    // Copied, so that a package manager cannot add to them during the test.
    const root = scratch();
    const copies = SYSTEM_LOGS.map(
      (path, index) => (copyFileSync(path, join(root, `${index}.txt`)), join(root, `${index}.txt`)),
    );
    const objects = await ship(copies, 'raw');
    for (const path of copies) {
      const shipped = Buffer.concat(
        objects.filter(({ key }) => key.includes(`${path}/`)).map(({ content }) => content),
      );
      expect(shipped.toString('latin1')).toBe(readFileSync(path, 'latin1').replace(/(?<!\n)$/, '\n'));
    }
  });

  test.skipIf(!hasConmon && !isCi)('what a container prints under conmon arrives line for line', async () => {
    const root = scratch();
    const logPath = containerLogPath(root, { namespace: 'shop', pod: 'web', uid: 'u1', container: 'app' });
    const lineOf = createLineGenerator({ seed: 1, alphabet: 'unicode' });
    const printed = {
      stdout: Array.from({ length: 5000 }, (_, index) => lineOf(index, index % 500 === 0 ? 50_000 : 200)),
      stderr: Array.from({ length: 2000 }, (_, index) => (index % 100 === 0 ? '' : lineOf(10_000 + index))),
    };
    for (const [stream, lines] of Object.entries(printed))
      writeFileSync(join(root, `${stream}.txt`), `${lines.join('\n')}\n`);
    writeFileSync(join(root, 'runtime'), RUNTIME_SCRIPT, { mode: 0o755 });
    for (const directory of [dirname(logPath), join(root, 'exits')])
      mkdirSync(directory, { recursive: true });
    const paths = {
      '--runtime': 'runtime',
      '--bundle': '.',
      '--container-pidfile': 'pid',
      '--exit-dir': 'exits',
      '--socket-dir-path': '.',
    };
    const pathFlags = Object.entries(paths).flatMap(([flag, path]) => [flag, join(root, path)]);
    const flags = [
      '--sync',
      '--cid',
      'demo',
      '--cuuid',
      'demo',
      '--name',
      'demo',
      '--log-path',
      `k8s-file:${logPath}`,
    ];
    spawnSync('conmon', [...flags, ...pathFlags], {
      cwd: root,
      stdio: 'ignore',
      env: { ...process.env, TZ: 'IST-5:30' },
    });
    await expect.poll(() => existsSync(join(root, 'exits/demo'))).toBe(true);
    expect(readFileSync(logPath, 'latin1')).toMatch(/\+05:30 stdout P /);

    const objects = await ship([join(root, '*/*/*.log')], 'json');
    expect(objects.map(({ key }) => key)).toContainEqual(
      expect.stringMatching(/^shop\/[\d-]+\/\d\d\/web_u1\/app\/[^/]+\.json\.gz$/),
    );
    const records = objects.flatMap(({ content }) => parseJsonLines(content));
    const logsOf = (stream: string) =>
      records.filter((record) => record.stream === stream).map(({ log }) => log);
    expect({ stdout: logsOf('stdout'), stderr: logsOf('stderr') }).toEqual(printed);
    expect(records).toHaveLength(7000);
  });

  test('data waits for a bucket that does not exist yet', async () => {
    const path = join(scratch(), 'app.log');
    writeFileSync(path, 'hello\n');
    const bucket = newBucketName();
    const agent = spawnCli(...command([path], bucket));
    await expect.poll(() => agent.output.stderr).toContain(`bucket ${bucket} does not exist. Create it`);
    await minio.createBucket(bucket);
    expect((await agent.exited).status).toBe(0);
    expect(await minio.listKeys(bucket)).toHaveLength(1);
  });

  test('a wrong secret is named as the cause', async () => {
    const path = join(scratch(), 'app.log');
    writeFileSync(path, 'hello\n');
    const bucket = newBucketName();
    await minio.createBucket(bucket);
    const env = { AWS_SECRET_ACCESS_KEY: 'not-the-secret' };
    const { status, stderr } = await runCli(...command([path], bucket, ['--give-up-after', '0'], env));
    expect(status).toBe(1);
    expect(stderr).toContain(
      'AWS rejected the credentials (SignatureDoesNotMatch). Check the access key and secret',
    );
    expect(stderr).not.toContain('not-the-secret');
  });
});
