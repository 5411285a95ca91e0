import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { expect } from 'vitest';
import { readDirectoryObjects } from '../outputs/objects.ts';
import { startAgent } from '../support/in-process-agent.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { LOOPBACK_HOST } from '../support/loopback.ts';
import { scratch } from '../support/scratch.ts';
import type { Link } from './link.ts';
import { byTime, formatTime, parseExactJson, parseTime, type LogEvent } from './records.ts';

const HOSTNAME = 'tailrace.test';
const CONTAINER = {
  namespace: 'shop',
  pod: 'orders-0',
  uid: '5f1c2a9e-7b3d-4e60-9a41-000000000001',
  container: 'app',
};
const KEY = /^forward\/\d{4}-\d\d-\d\d\/\d\d\/[^/]+\/([^/]+)\/[^/]+\.json\.gz$/;

function handshakeOptions({ sharedKey }: Link) {
  return sharedKey && { shared_key: sharedKey, self_hostname: HOSTNAME };
}

function forwardOutput(port: number, link: Link) {
  const { gzip, ack, user, tls } = link;
  return {
    type: 'forward',
    servers: [`${LOOPBACK_HOST}:${port}`],
    ack,
    ...(gzip !== undefined && { compression: gzip ? 'gzip' : 'none' }),
    ...handshakeOptions(link),
    ...user,
    tls: tls && {
      ca_file: tls.ca,
      ...(tls.isMutual && { cert_file: tls.clientCert, key_file: tls.clientKey }),
    },
  };
}

async function listen(link: Link, output: object) {
  const { user, tls } = link;
  const input = {
    type: 'forward',
    listen: `${LOOPBACK_HOST}:0`,
    ...handshakeOptions(link),
    users: user && [user],
    tls: tls && {
      cert_file: tls.serverCert,
      key_file: tls.serverKey,
      ca_file: tls.isMutual ? tls.ca : undefined,
    },
  };
  const outputs = [{ ...output, flush_interval: '100ms' }];
  const agent = startAgent({ config: { data_dir: scratch(), inputs: [input], outputs } });
  const portText = () => /listening for forward on \S+:(\d+)/.exec(agent.messages.join('\n'))?.[1];
  await expect.poll(portText).toBeDefined();
  return { ...agent, port: Number(portText()) };
}

/** Tailrace from a forward input to a directory. */
export async function startTailraceReceiver(link: Link = {}) {
  const path = scratch();
  const agent = await listen(link, { type: 'file', path });
  const events = () => byTime([...readDirectoryObjects(path)].flatMap(([key, gzip]) => eventsOf(key, gzip)));

  /** Waits for the events, then stops, so that anything stored twice shows too. */
  async function expectExactly(expected: LogEvent[]) {
    await expect.poll(() => events().length).toBeGreaterThanOrEqual(expected.length);
    await agent.stop();
    expect(events()).toEqual(expected);
  }
  return { port: agent.port, expectExactly };
}

function eventsOf(key: string, gzip: Buffer): LogEvent[] {
  if (key.endsWith('.tmp')) return [];
  const lines = gunzipSync(gzip).toString().split('\n').slice(0, -1);
  return lines.map((line) => {
    const { time, ...record } = parseExactJson(line);
    return { tag: KEY.exec(key)?.[1] ?? `unexpected key ${key}`, time: parseTime(time as string), record };
  });
}

/** Tailrace from a forward input to a forward output. */
export function startTailraceRelay(port: number) {
  return listen({}, forwardOutput(port, {}));
}

/** Tailrace sending one container's lines, once. Returns the events that a receiver should then hold. */
export function startTailraceSender(port: number, link: Link, lines: { time: bigint; log: string }[]) {
  const root = scratch();
  const writer = new ContainerLogWriter({ root, ...CONTAINER });
  writer.writeBytes(
    Buffer.from(lines.map(({ time, log }) => `${formatTime(time)} stdout F ${log}\n`).join('')),
  );
  writer.close();

  const tag = 'node.logs';
  const inputs = [{ type: 'tail', paths: [join(root, '*/*/*.log')], tag }];
  const config = { data_dir: scratch(), inputs, outputs: [forwardOutput(port, link)] };
  const { namespace, pod, uid, container } = CONTAINER;
  const kubernetes = { namespace_name: namespace, pod_name: pod, pod_id: uid, container_name: container };
  const events = lines.map(({ time, log }) => ({
    tag,
    time,
    record: { time: formatTime(time), stream: 'stdout', log, kubernetes },
  }));
  return { ...startAgent({ config, once: true }), events };
}
