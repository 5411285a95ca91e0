import { once } from 'node:events';
import net from 'node:net';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { decodeMulti, decodeMultiStream, encode, ExtData } from '@msgpack/msgpack';
import { expect, onTestFinished } from 'vitest';
import { Capture } from '../support/capture.ts';
import { startAgent, type AgentSetup } from '../support/in-process-agent.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { listenOnLoopback } from '../support/loopback.ts';
import { scratch } from '../support/scratch.ts';

// These peers speak the protocol through a library, so that they share no code with what they test.

export const SECONDS = Date.UTC(2027, 0, 4, 10) / 1000;
export const FAST_RETRY = { retry: { min_backoff: '10ms', max_backoff: '50ms' } };

export function pack(value: unknown) {
  return Buffer.from(encode(value, { useBigInt64: true, maxDepth: 1000 }));
}

export function eventTime(seconds: number, nanoseconds: number) {
  const bytes = Buffer.alloc(8);
  bytes.writeUInt32BE(seconds);
  bytes.writeUInt32BE(nanoseconds, 4);
  return new ExtData(0, bytes);
}

export function packEntries(logs: string[]) {
  return Buffer.concat(logs.map((log) => pack([SECONDS, { log }])));
}

export interface AggregatorSetup extends Pick<AgentSetup, 'disk'> {
  input?: object;
  output?: object;
  capture?: Capture;
  dataDirectory?: string;
}

export async function startAggregator({
  input,
  output,
  disk,
  capture = new Capture(),
  dataDirectory = scratch(),
}: AggregatorSetup = {}) {
  const agent = startAgent({
    disk,
    plugins: { outputs: [capture.plugin()] },
    config: {
      data_dir: dataDirectory,
      inputs: [{ type: 'forward', listen: '0', ...input }],
      outputs: [{ type: 'capture', flush_interval: '30ms', ...FAST_RETRY, ...output }],
    },
  });
  await expect.poll(() => agent.messages.join()).toContain('listening for forward on');
  const port = Number(/forward on \S+:(\d+)/.exec(agent.messages.join())![1]);
  const rejections = (reason: string) => agent.counters.total('rejections', { reason });
  return { ...agent, capture, dataDirectory, port, rejections };
}

/** A node's log directory, and a way to start agents that forward it. */
export function createNode() {
  const root = scratch();
  const writers = new Map<string, ContainerLogWriter>();
  onTestFinished(() => writers.forEach((writer) => writer.close()));
  const writer = (pod: string) => {
    if (!writers.has(pod))
      writers.set(pod, new ContainerLogWriter({ root, namespace: 'shop', pod, uid: 'u1', container: 'app' }));
    return writers.get(pod)!;
  };
  const inputs = [{ type: 'tail', paths: [join(root, '*/*/*.log')], poll_interval: '20ms' }];
  const start = (output: object, once = false) =>
    startAgent({
      once,
      config: {
        data_dir: join(root, 'data'),
        inputs,
        outputs: [{ type: 'forward', flush_interval: '30ms', ...FAST_RETRY, ...output }],
      },
    });
  return { root, inputs, writer, start };
}

export async function connectSender(port: number) {
  const socket = net.connect(port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => void socket.destroy());
  await once(socket, 'connect');
  const replies: unknown[] = [];
  const closed = (async () => {
    for await (const reply of decodeMultiStream(socket)) replies.push(reply);
  })().catch(() => {});
  const acks = () => replies.map((reply) => (reply as { ack?: unknown }).ack);
  return { socket, replies, acks, closed, send: (message: unknown) => socket.write(pack(message)) };
}

export interface ReceivedMessage {
  tag: string;
  entries: [ExtData, Record<string, unknown>][];
  options: { chunk?: string; size: number; compressed?: string };
  inflatedBytes: number;
  socket: net.Socket;
  acknowledge(): void;
}

/** A server whose treatment of each message a test decides. By default it keeps and acknowledges it. */
export class ForwardStub {
  readonly stored: ReceivedMessage[] = [];
  readonly sockets: net.Socket[] = [];
  port = 0;
  onMessage = (message: ReceivedMessage) => this.accept(message);
  private readonly server = net.createServer((socket) => void this.serve(socket).catch(() => {}));

  static async start(host?: string, port = 0) {
    const stub = new ForwardStub();
    if (host) await once(stub.server.listen(port, host), 'listening');
    stub.port = host ? (stub.server.address() as net.AddressInfo).port : await listenOnLoopback(stub.server);
    onTestFinished(() => stub.stop());
    return stub;
  }

  get address() {
    return `127.0.0.1:${this.port}`;
  }

  accept(message: ReceivedMessage) {
    this.stored.push(message);
    message.acknowledge();
  }

  records() {
    return this.stored.flatMap(({ entries }) => entries.map(([, record]) => record));
  }

  logs() {
    return this.records().map(({ log }) => log as string);
  }

  stop() {
    this.server.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private async serve(socket: net.Socket) {
    this.sockets.push(socket.on('error', () => {}));
    for await (const message of decodeMultiStream(socket)) {
      const [tag, payload, options] = message as [string, Uint8Array, ReceivedMessage['options']];
      const inflated = options.compressed === 'gzip' ? gunzipSync(payload) : payload;
      const entries = [...decodeMulti(inflated, { useBigInt64: true })] as ReceivedMessage['entries'];
      const acknowledge = () => {
        if (options.chunk) socket.write(pack({ ack: options.chunk }));
      };
      this.onMessage({ tag, entries, options, inflatedBytes: inflated.length, socket, acknowledge });
    }
  }
}
