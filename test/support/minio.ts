import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  CreateBucketCommand,
  GetObjectCommand,
  ListBucketsCommand,
  paginateListObjectsV2,
  S3Client,
} from '@aws-sdk/client-s3';
import { findFreePort, LOOPBACK_HOST, TEST_CREDENTIALS, TEST_REGION } from './loopback.ts';

const START_TIMEOUT_MS = 60_000;
const READINESS_POLL_MS = 50;
const KEPT_OUTPUT_CHARACTERS = 4000;

const minioBinary =
  process.env.MINIO_BIN ||
  (process.env.PATH ?? '')
    .split(delimiter)
    .map((directory) => join(directory, 'minio'))
    .find((path) => existsSync(path));

/** Whether `MINIO_BIN` is set or `minio` is on the PATH. A wrong `MINIO_BIN` fails rather than skips. */
export const isMinioAvailable = minioBinary !== undefined;

/** A real MinIO server on loopback, with its data in a temporary directory and `TEST_CREDENTIALS` as keys. */
export class Minio {
  readonly port: number;
  readonly endpoint: string;
  readonly client: S3Client;
  private readonly directory = mkdtempSync(join(tmpdir(), 'tailrace-minio-'));
  private server: ChildProcess | undefined;
  private readonly removeTraces = (): void => {
    this.server?.kill('SIGKILL');
    rmSync(this.directory, { recursive: true, force: true, maxRetries: 3 });
  };

  private constructor(port: number) {
    this.port = port;
    this.endpoint = `http://${LOOPBACK_HOST}:${port}`;
    this.client = new S3Client({
      endpoint: this.endpoint,
      region: TEST_REGION,
      credentials: { ...TEST_CREDENTIALS },
      forcePathStyle: true,
    });
    process.once('exit', this.removeTraces);
  }

  static async start(...buckets: string[]): Promise<Minio> {
    const minio = new Minio(await findFreePort());
    try {
      await minio.restart();
      for (const bucket of buckets) await minio.createBucket(bucket);
      return minio;
    } catch (error) {
      await minio.dispose();
      throw error;
    }
  }

  async createBucket(bucket: string): Promise<void> {
    await this.client.send(new CreateBucketCommand({ Bucket: bucket }));
  }

  async listKeys(bucket: string, prefix?: string): Promise<string[]> {
    return [...(await this.listETags(bucket, prefix)).keys()];
  }

  /** Every object's ETag, by key, in key order. */
  async listETags(bucket: string, prefix?: string): Promise<Map<string, string>> {
    const eTags = new Map<string, string>();
    const pages = paginateListObjectsV2({ client: this.client }, { Bucket: bucket, Prefix: prefix });
    for await (const page of pages) for (const { Key, ETag } of page.Contents ?? []) eTags.set(Key!, ETag!);
    return eTags;
  }

  async readObject(bucket: string, key: string): Promise<Buffer> {
    const { Body } = await this.client.send(new GetObjectCommand({ Bucket: bucket, Key: key }));
    return Buffer.from(await Body!.transformToByteArray());
  }

  /** Every object's body, by key, in key order. */
  async readAll(bucket: string): Promise<Map<string, Buffer>> {
    const bodies = new Map<string, Buffer>();
    for (const key of await this.listKeys(bucket)) bodies.set(key, await this.readObject(bucket, key));
    return bodies;
  }

  /** Kills the server and keeps its data, for `restart`. */
  async stop(): Promise<void> {
    const { server } = this;
    this.server = undefined;
    if (server?.kill('SIGKILL')) await once(server, 'exit');
  }

  /** Starts the server again, with the same port and data, and waits until it serves requests. */
  async restart(): Promise<void> {
    if (minioBinary === undefined) throw new Error('MinIO not found: set MINIO_BIN or put minio on the PATH');
    await this.stop();
    const address = `${LOOPBACK_HOST}:${this.port}`;
    const server = spawn(
      minioBinary,
      ['server', '--quiet', '--address', address, join(this.directory, 'data')],
      {
        stdio: ['ignore', 'ignore', 'pipe'],
        env: {
          HOME: this.directory,
          MINIO_ROOT_USER: TEST_CREDENTIALS.accessKeyId,
          MINIO_ROOT_PASSWORD: TEST_CREDENTIALS.secretAccessKey,
          MINIO_UPDATE: 'off',
          MINIO_BROWSER: 'off',
          MINIO_CALLHOME_ENABLE: 'off',
        },
      },
    );
    await once(server, 'spawn');
    this.server = server;
    await this.waitUntilReady(server);
  }

  /** Stops the server and deletes its data. */
  async dispose(): Promise<void> {
    await this.stop();
    process.off('exit', this.removeTraces);
    this.client.destroy();
    this.removeTraces();
  }

  private async waitUntilReady(server: ChildProcess): Promise<void> {
    let output = '';
    server.stderr!.on('data', (text) => (output = (output + text).slice(-KEPT_OUTPUT_CHARACTERS)));
    const deadlineMs = Date.now() + START_TIMEOUT_MS;
    // The health endpoint answers before the object layer does, so ask for something real.
    for (;;) {
      try {
        await this.client.send(new ListBucketsCommand());
        return;
      } catch (cause) {
        if (server.exitCode !== null || Date.now() > deadlineMs) {
          throw new Error(`MinIO did not start: ${output}`, { cause });
        }
        await sleep(READINESS_POLL_MS);
      }
    }
  }
}
