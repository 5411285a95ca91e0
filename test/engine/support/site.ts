import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';
import { writeConfig } from '../../support/cli.ts';
import { S3Stub } from '../../support/s3-stub.ts';
import { scratch } from '../../support/scratch.ts';

export async function startStub() {
  const stub = await S3Stub.start();
  onTestFinished(() => stub.stop());
  return stub;
}

export function linesIn(stub: S3Stub) {
  return [...stub.objects.values()]
    .flatMap(({ body }) => gunzipSync(body).toString().split('\n').slice(0, -1))
    .sort();
}

export function s3Output({ endpoint }: S3Stub, options: object = {}) {
  const retry = { min_backoff: '10ms', max_backoff: '50ms' };
  return {
    type: 's3',
    bucket: 'logs',
    region: 'us-east-1',
    endpoint,
    format: 'raw',
    flush_interval: '50ms',
    retry,
    ...options,
  };
}

/** A log file of numbered lines, and a configuration that ships it. */
export function site(outputs: object[], settings: object = {}) {
  const directory = scratch();
  const logPath = join(directory, 'app.log');
  const inputs = [{ type: 'tail', paths: [logPath], format: 'plain', poll_interval: '10ms' }];
  const document = { data_dir: join(directory, 'data'), inputs, outputs, ...settings };
  const written: string[] = [];
  const append = (count: number, padding = () => '') => {
    const lines = Array.from(
      { length: count },
      (_, index) => `line ${String(written.length + index).padStart(7, '0')}${padding()}`,
    );
    written.push(...lines);
    appendFileSync(logPath, `${lines.join('\n')}\n`);
  };
  return { directory, document, config: writeConfig(directory, document), written, append };
}
