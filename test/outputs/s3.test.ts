import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { runCli, spawnCli, writeConfig } from '../support/cli.ts';
import { listenOnLoopback, TEST_CREDENTIALS } from '../support/loopback.ts';
import { S3Stub, type FaultHook } from '../support/s3-stub.ts';
import { scratch } from '../support/scratch.ts';
import { deliverySuite } from './delivery-suite.ts';
import { linesOfObjects } from './objects.ts';

async function startStub(fault?: FaultHook) {
  const stub = await S3Stub.start(fault);
  onTestFinished(() => stub.stop());
  return stub;
}

deliverySuite('s3', async () => {
  const stub = await startStub();
  return {
    output: { type: 's3', bucket: 'logs', endpoint: stub.endpoint },
    received: () => linesOfObjects([...stub.objects].map(([key, { body }]) => [key, body])),
    setFailing: (failing) =>
      void (stub.injectFault = () =>
        failing ? { type: 'error', status: 503, code: 'SlowDown' } : undefined),
    setSilent: (silent) => void (stub.injectFault = () => (silent ? { type: 'hang' } : undefined)),
  };
});

/** Arguments that ship one line to the endpoint. */
function shipOneLine(endpoint: string, output = {}) {
  const root = scratch();
  writeFileSync(join(root, 'app.log'), 'hello\n');
  const retry = { min_backoff: '10ms', max_backoff: '30ms' };
  const config = writeConfig(root, {
    inputs: [{ type: 'tail', paths: [join(root, 'app.log')] }],
    outputs: [{ type: 's3', bucket: 'logs', endpoint, retry, ...output }],
  });
  return ['run', '-c', config, '--once'];
}

async function serve(
  answer: (body: string) => { status: number; body: string; headers?: Record<string, string> },
) {
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      const reply = answer(body);
      response.writeHead(reply.status, reply.headers).end(reply.body);
    });
  });
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${await listenOnLoopback(server)}`;
}

test('encryption, storage class, prefix and format reach the request', async () => {
  const stub = await startStub();
  const options = { prefix: 'prod', format: 'raw', kms_key_id: 'alias/logs', storage_class: 'standard_ia' };
  expect((await runCli(shipOneLine(stub.endpoint, options))).status).toBe(0);
  const [{ key, headers, body }] = stub.attempts as [S3Stub['attempts'][0]];
  expect(key).toMatch(/^prod\/files\/.*\/app\.log\/[^/]+\.log\.gz$/);
  expect(gunzipSync(body).toString()).toBe('hello\n');
  expect(headers).toMatchObject({
    'x-amz-server-side-encryption': 'aws:kms',
    'x-amz-server-side-encryption-aws-kms-key-id': 'alias/logs',
    'x-amz-storage-class': 'STANDARD_IA',
    'content-type': 'application/gzip',
  });
  expect(headers['content-encoding']).toBeUndefined();
});

test('role_arn signs with the credentials that STS returns', async () => {
  const stub = await startStub();
  const requests: URLSearchParams[] = [];
  const sts = await serve((body) => {
    requests.push(new URLSearchParams(body));
    const credentials = `<AccessKeyId>ASSUMED</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>2099-01-01T00:00:00Z</Expiration>`;
    return {
      status: 200,
      body: `<AssumeRoleResponse><AssumeRoleResult><Credentials>${credentials}</Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    };
  });
  const role = { role_arn: 'arn:aws:iam::123456789012:role/writer', external_id: 'x1' };
  expect(
    (await runCli(shipOneLine(stub.endpoint, role), { env: { AWS_ENDPOINT_URL_STS: sts } })).status,
  ).toBe(0);
  expect(requests.map((request) => [request.get('RoleArn'), request.get('ExternalId')])).toEqual([
    [role.role_arn, 'x1'],
  ]);
  expect(stub.attempts[0]!.headers.authorization).toContain('Credential=ASSUMED/');
});

test('delivery resumes when an expired token is replaced in the credentials file', async () => {
  const stub = await startStub(({ headers }) =>
    headers['x-amz-security-token'] === 'renewed-token'
      ? undefined
      : { type: 'error', status: 400, code: 'ExpiredToken', message: 'stale-token' },
  );
  const file = join(scratch(), 'credentials');
  const provide = (token: string) =>
    writeFileSync(
      file,
      `[default]\naws_access_key_id=id\naws_secret_access_key=very-secret\naws_session_token=${token}\n`,
    );
  provide('stale-token');
  const env = {
    AWS_ACCESS_KEY_ID: undefined,
    AWS_SECRET_ACCESS_KEY: undefined,
    AWS_SHARED_CREDENTIALS_FILE: file,
  };
  const agent = spawnCli(shipOneLine(stub.endpoint), { env });
  await expect.poll(() => agent.output.stderr).toContain('Renew the credentials');
  provide('renewed-token');
  const { status, stderr } = await agent.exited;
  expect([status, stub.objects.size]).toEqual([0, 1]);
  expect(stderr).not.toMatch(/stale-token|renewed-token|very-secret/);
});

test('a bucket in another region is followed there', async () => {
  let requests = 0;
  const endpoint = await serve(() =>
    requests++ === 0
      ? {
          status: 301,
          headers: { 'x-amz-bucket-region': 'eu-north-1' },
          body: '<Error><Code>PermanentRedirect</Code></Error>',
        }
      : { status: 200, body: '' },
  );
  const { status, stderr } = await runCli(shipOneLine(endpoint));
  expect(status).toBe(0);
  expect(stderr).toContain('bucket logs is in eu-north-1, not us-east-1');
});

test.each([
  ['NoSuchBucket', 404, 'bucket logs does not exist. Create it, or correct its name'],
  ['InvalidBucketName', 400, 'Correct it: a name has 3 to 63 lower-case letters'],
  ['AccessDenied', 403, 'Allow the agent s3:PutObject on arn:aws:s3:::logs/*'],
  ['SignatureDoesNotMatch', 403, 'Check the access key and secret'],
])('%s gives one line with the remedy, and the data waits', async (code, status, remedy) => {
  const stub = await startStub(({ attemptNumber }) =>
    attemptNumber <= 10 ? { type: 'error', status, code } : undefined,
  );
  const result = await runCli(shipOneLine(stub.endpoint));
  const errors = result.stderr.split('\n').filter((line) => line.includes('"level":"error"'));
  expect(errors).toEqual([expect.stringContaining(remedy)]);
  expect([result.status, stub.objects.size]).toEqual([0, 1]);
  expect(result.stderr).not.toContain(TEST_CREDENTIALS.secretAccessKey);
});

test('without credentials, --once says how to give some, exits 1 and keeps the data for the next run', async () => {
  const stub = await startStub();
  const args = shipOneLine(stub.endpoint);
  const env = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined, HOME: scratch() };
  const failed = await runCli([...args, '--give-up-after', '100ms'], { env });
  expect(failed.status).toBe(1);
  expect(failed.stderr).toMatch(
    /waits for the next run: no AWS credentials were found\. Set AWS_ACCESS_KEY_ID/,
  );
  expect([(await runCli(args)).status, stub.objects.size]).toEqual([0, 1]);
});

test('an object that S3 can never take is set aside, and --once exits 1', async () => {
  const stub = await startStub(() => ({ type: 'error', status: 400, code: 'KeyTooLongError' }));
  const { status, stderr } = await runCli(shipOneLine(stub.endpoint));
  expect([status, stub.attempts.length]).toEqual([1, 1]);
  expect(stderr).toContain('Records dropped or set aside: refused 1.');
});

test('https to a port that serves plain HTTP is explained', async () => {
  const stub = await startStub();
  const agent = spawnCli(shipOneLine(stub.endpoint.replace('http:', 'https:')));
  await expect.poll(() => agent.output.stderr).toContain('does not answer in TLS. Check its port');
  expect(agent.output.stderr).not.toContain('SSL routines');
});

test('a session token that ends in a newline is named as the cause', async () => {
  const stub = await startStub();
  const agent = spawnCli(shipOneLine(stub.endpoint), { env: { AWS_SESSION_TOKEN: 'very-secret\n' } });
  await expect.poll(() => agent.output.stderr).toContain('Remove the newline');
  expect(agent.output.stderr).not.toMatch(/network|very-secret/);
});
