import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { decodeMultiStream, encode, Encoder, ExtData } from '@msgpack/msgpack';
import { LOOPBACK_HOST } from '../test/support/loopback.ts';
import type { JobInput } from './agents/agent.ts';
import { Ledger } from './ledger.ts';
import type { LineBatch, Origin } from './origin.ts';
import { containerIdentity } from './source-names.ts';

interface Message {
  chunkId: string;
  bytes: Uint8Array;
}

/** Encoded beforehand, so that the senders take almost no CPU from the agent. */
export interface EncodedTraffic {
  ledger: Ledger;
  messagesBySender: Message[][];
}

const EVENT_TIME_TYPE = 0;
const RECONNECT_INTERVAL_MS = 100;

/** One CompressedPackedForward message for each batch, of records as a Kubernetes node sends them. */
export function encodeTraffic(batches: Iterable<LineBatch>): EncodedTraffic {
  const ledger = new Ledger();
  const messagesBySender: Message[][] = [];
  const encoder = new Encoder();
  for (const { sourceIndex, lines, nextTimeMs } of batches) {
    const { namespace, pod, uid, container } = containerIdentity(sourceIndex);
    const kubernetes = { namespace_name: namespace, pod_name: pod, pod_id: uid, container_name: container };
    const entries = lines.map((log) => {
      ledger.add(sourceIndex, log);
      const { eventTime, time } = timesAt(nextTimeMs());
      return encoder.encode([eventTime, { time, stream: 'stdout', log, kubernetes }]);
    });
    const chunkId = `chunk-${ledger.lineCount}`;
    const options = { size: lines.length, compressed: 'gzip', chunk: chunkId };
    const bytes = encode([
      `kube.${namespace}.${pod}.${container}`,
      gzipSync(Buffer.concat(entries)),
      options,
    ]);
    (messagesBySender[sourceIndex] ??= []).push({ chunkId, bytes });
  }
  return { ledger, messagesBySender };
}

function timesAt(timeMs: number): { eventTime: ExtData; time: string } {
  const seconds = Math.floor(timeMs / 1000);
  const nanoseconds = Math.floor((timeMs - seconds * 1000) * 1e6);
  const bytes = Buffer.allocUnsafe(8);
  bytes.writeUInt32BE(seconds, 0);
  bytes.writeUInt32BE(nanoseconds, 4);
  const time = `${new Date(seconds * 1000).toISOString().slice(0, 20)}${String(nanoseconds).padStart(9, '0')}Z`;
  return { eventTime: new ExtData(EVENT_TIME_TYPE, bytes), time };
}

/** Nodes that each keep one connection, and send their next message once the last is acknowledged. */
export class ForwardSenders implements Origin {
  readonly input: JobInput;
  readonly ledger: Ledger;
  private readonly messagesBySender: Message[][];
  private readonly port: number;
  private readonly sockets: Socket[] = [];
  private isClosed = false;

  constructor(traffic: EncodedTraffic, port: number) {
    this.input = { type: 'forward', host: LOOPBACK_HOST, port };
    this.ledger = traffic.ledger;
    this.messagesBySender = traffic.messagesBySender;
    this.port = port;
  }

  /** Fails if the agent drops a connection or acknowledges the wrong message. */
  async send(): Promise<void> {
    await this.waitForListener();
    await Promise.all(this.messagesBySender.map((messages) => this.sendInTurn(messages)));
  }

  close(): void {
    this.isClosed = true;
    for (const socket of this.sockets) socket.destroy();
  }

  private async waitForListener(): Promise<void> {
    while (!this.isClosed) {
      const probe = connect(this.port, LOOPBACK_HOST);
      try {
        await once(probe, 'connect');
        return;
      } catch {
        await sleep(RECONNECT_INTERVAL_MS);
      } finally {
        probe.destroy();
      }
    }
    throw new Error('The agent never listened');
  }

  private async sendInTurn(messages: Message[]): Promise<void> {
    const socket = connect({ host: LOOPBACK_HOST, port: this.port, noDelay: true });
    this.sockets.push(socket);
    const answers = decodeMultiStream(socket);
    for (const { chunkId, bytes } of messages) {
      socket.write(bytes);
      const answer = (await answers.next()).value as { ack?: unknown } | undefined;
      if (answer?.ack !== chunkId) throw new Error(`The answer to ${chunkId} was ${JSON.stringify(answer)}`);
    }
  }
}
