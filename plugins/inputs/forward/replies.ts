import type { Socket } from 'node:net';
import type { Receipt } from 'tailrace/plugin';
import { packControl } from '../../shared/forward/handshake.ts';
import type { Rejection } from './rejection.ts';

const MAX_DEFERRED_CHUNKS = 10_000;

/** Answers one connection's messages. Besides acks, another Tailrace understands a refusal of one message. */
export class Replies {
  /** Resolves when every answer so far has been written. */
  written: Promise<unknown> = Promise.resolve();

  private readonly socket: Socket;
  /** For each chunk that was told to come again, the first of its messages that was. */
  private readonly deferred = new Map<string, number>();

  constructor(socket: Socket) {
    this.socket = socket;
  }

  /** In the order of the messages, since other senders than ours expect that. */
  acknowledge(token: Buffer, safe: Promise<void>): void {
    this.written = Promise.all([this.written, safe]).then(() =>
      this.write(Buffer.of(0x81), packControl('ack'), token),
    );
  }

  refuse(token: Buffer, { id, records }: Receipt, { reason, message }: Rejection): void {
    const permanent = reason === 'malformed' || reason === 'too_large';
    if (!permanent && !this.deferred.has(id)) this.deferred.set(id, records);
    if (this.deferred.size > MAX_DEFERRED_CHUNKS) this.socket.destroy();
    this.write(
      Buffer.of(0x83),
      packControl('refused'),
      token,
      ...['cause', message, 'permanent', permanent].map(packControl),
    );
  }

  /** A receipt stands for all of its chunk before it, so nothing may overtake a message that must come again. */
  followsDeferred({ id, records }: Receipt): boolean {
    if (records > (this.deferred.get(id) ?? Infinity)) return true;
    this.deferred.delete(id);
    return false;
  }

  private write(...parts: Uint8Array[]): void {
    if (this.socket.writable) this.socket.write(Buffer.concat(parts));
  }
}
