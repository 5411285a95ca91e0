import type { Socket } from 'node:net';
import { errorMessage, type Source } from 'tailrace/plugin';
import { Framer, OversizeError } from '../../shared/forward/framer.ts';
import { HANDSHAKE_TIMEOUT_MS, MAX_CONTROL_BYTES } from '../../shared/forward/handshake.ts';
import { Authenticator } from './authenticator.ts';
import { peekTag, readEnvelope, type Envelope } from './envelope.ts';
import type { OpenSources } from './open-sources.ts';
import type { ForwardInputOptions } from './options.ts';
import { decodePayload } from './payload.ts';
import type { ReceiveBudget, Receiver } from './receive-budget.ts';
import { Rejection } from './rejection.ts';
import { Replies } from './replies.ts';

/** A sync also pauses a source. A pause longer than this means a full buffer. */
const BRIEF_PAUSE_MS = 500;
/** Up to this much of a message is read before asking whether its tag has room. */
const PEEK_AFTER_BYTES = 64 * 1024;
/** Senders give up after a minute or more and may then turn to another server; storing it later would repeat it. */
const MAX_BLOCKED_MS = 30_000;
const MAX_UNSENT_ACK_BYTES = 1024 * 1024;

export interface ConnectionHost {
  readonly options: ForwardInputOptions;
  readonly sources: OpenSources;
  readonly budget: ReceiveBudget;
  /** Connections whose next message waits for room in the buffer. */
  readonly blocked: Set<SenderConnection>;
  rejected(peer: string, rejection: Rejection, connectionKept?: boolean): void;
  ended(connection: SenderConnection): void;
}

function asRejection(error: unknown): Rejection {
  if (error instanceof Rejection) return error;
  if (error instanceof OversizeError)
    return new Rejection('too_large', `${error.message}; see max_message_size`);
  return new Rejection('malformed', `a message is malformed: ${errorMessage(error)}`);
}

function noRoomFor({ source }: Envelope): Rejection {
  return new Rejection('buffer_full', `the buffer has no room for ${source.tag}`);
}

/** One sender's messages, taken in order. Each is acknowledged once its records are safe. */
export class SenderConnection implements Receiver {
  private readonly socket: Socket;
  private readonly host: ConnectionHost;
  private readonly peer: string;
  private readonly framer = new Framer();
  private authenticator: Authenticator | undefined;
  private waiting: { envelope: Envelope; sinceMs: number } | undefined;
  private readonly replies: Replies;
  /** Sources whose last message was refused for lack of room; their next need not wait to learn that. */
  private readonly full = new WeakSet<Source>();
  private readonly openedAtMs = performance.now();
  private activeAtMs = this.openedAtMs;
  private peerFinished = false;
  private closing = false;

  constructor(socket: Socket, host: ConnectionHost) {
    this.socket = socket;
    this.host = host;
    this.replies = new Replies(socket);
    this.peer = socket.remoteAddress ?? 'a sender';
    socket.setNoDelay().setKeepAlive(true, 60_000);
    socket.on('data', (bytes: Buffer) => {
      if (this.closing) return;
      this.framer.push(bytes);
      this.proceed();
      host.budget.grant();
    });
    // A sender that asks for no acknowledgement may be gone while its messages still wait here.
    const finish = (): void => {
      this.peerFinished = true;
      this.proceed();
      host.budget.grant();
    };
    socket.on('end', finish).on('close', finish).on('error', finish);
    if (host.options.shared_key === undefined) return;
    this.authenticator = new Authenticator(host.options, host.options.shared_key);
    socket.write(this.authenticator.greeting());
  }

  get heldBytes(): number {
    return this.framer.bufferedBytes + (this.waiting?.envelope.payload.length ?? 0);
  }

  /** Takes the messages that have come, and reads on if there is room. */
  proceed(): void {
    if (this.closing) return;
    const { budget, blocked } = this.host;
    try {
      if (this.takeMessages(false)) budget.release(this);
      if (this.peerFinished && !this.waiting) {
        if (this.heldBytes > 0) throw new Rejection('cut_short', 'it hung up in the middle of a message');
        return this.close();
      }
      const isBlocked = this.waiting !== undefined || this.nextTagIsPaused();
      if (isBlocked) {
        blocked.add(this);
        budget.release(this);
      } else {
        blocked.delete(this);
      }
      if (!isBlocked && budget.admit(this, this.heldBytes)) this.socket.resume();
      else this.socket.pause();
      this.activeAtMs = performance.now();
    } catch (error) {
      this.reject(asRejection(error));
    }
  }

  /** Call regularly. */
  checkDeadlines(): void {
    const nowMs = performance.now();
    const { waiting } = this;
    if (this.closing) return;
    if (this.authenticator && nowMs - this.openedAtMs > HANDSHAKE_TIMEOUT_MS) {
      this.reject(new Rejection('unauthorised', 'it did not answer the handshake'));
    } else if (waiting?.envelope.ackToken && nowMs - waiting.sinceMs > MAX_BLOCKED_MS) {
      this.reject(noRoomFor(waiting.envelope));
    } else if (this.socket.writableLength > MAX_UNSENT_ACK_BYTES) {
      this.reject(new Rejection('too_slow', 'it does not read its acknowledgements'));
    } else if (!this.socket.isPaused() && nowMs - this.activeAtMs > this.host.options.idle_timeout) {
      if (this.heldBytes > 0) this.closeAsTooSlow();
      else this.close();
    }
  }

  closeAsTooSlow(): void {
    this.reject(new Rejection('too_slow', 'it stalled in the middle of a message'));
  }

  /** Whole messages that no sender would send again are stored even if that overfills the buffer. */
  shutDown(): void {
    try {
      if (!this.closing) this.takeMessages(true);
      this.close();
    } catch (error) {
      this.reject(asRejection(error));
    }
  }

  /** Many senders to one full output would otherwise each hold a whole message in memory. */
  private nextTagIsPaused(): boolean {
    const tag = this.framer.bufferedBytes > PEEK_AFTER_BYTES ? peekTag(this.framer.peek()!) : undefined;
    return tag !== undefined && this.host.sources.isPaused(tag);
  }

  private takeMessages(lastChance: boolean): boolean {
    let tookAny = false;
    for (let envelope; (envelope = this.waiting?.envelope ?? this.nextEnvelope()); tookAny = true) {
      try {
        if (!this.take(envelope, lastChance)) break;
      } catch (error) {
        // Another Tailrace is told, so that the other sources on its connection keep flowing.
        if (!envelope.ackToken || !envelope.receipt) throw error;
        const rejection = asRejection(error);
        this.replies.refuse(envelope.ackToken, envelope.receipt, rejection);
        this.host.rejected(this.peer, rejection, true);
      }
      this.waiting = undefined;
    }
    return tookAny;
  }

  /** Returns false if the message has to wait. */
  private take(envelope: Envelope, lastChance: boolean): boolean {
    const { ackToken, receipt } = envelope;
    const source = this.host.sources.get(envelope.source, this.replies);
    if (receipt && this.replies.followsDeferred(receipt)) throw noRoomFor(envelope);
    if (source.paused && (ackToken || !lastChance)) {
      this.waiting ??= { envelope, sinceMs: performance.now() };
      const isFull = this.full.has(source) || performance.now() - this.waiting.sinceMs > BRIEF_PAUSE_MS;
      if (!isFull || !ackToken || !receipt) return false;
      this.full.add(source);
      throw noRoomFor(envelope);
    }
    this.full.delete(source);
    let safe = Promise.resolve();
    if (envelope.holdsLogs) {
      const batch = decodePayload(envelope, this.host.options.max_inflated_size);
      safe = source.receive(batch, { receipt, senderWaits: !!ackToken });
      batch.clear();
    } else {
      source.countSkippedBytes('not_logs', envelope.payload.length);
    }
    if (ackToken) this.replies.acknowledge(ackToken, safe);
    return true;
  }

  private nextEnvelope(): Envelope | undefined {
    for (;;) {
      const message = this.authenticator
        ? this.nextHandshakeMessage()
        : this.framer.next(this.host.options.max_message_size);
      if (!message) return undefined;
      const envelope = this.authenticator
        ? this.authenticate(this.authenticator, message)
        : readEnvelope(message);
      if (envelope) return envelope;
    }
  }

  private nextHandshakeMessage(): Buffer | undefined {
    try {
      return this.framer.next(MAX_CONTROL_BYTES);
    } catch {
      throw new Rejection('unauthorised', 'a shared key is required');
    }
  }

  private authenticate(authenticator: Authenticator, message: Buffer): undefined {
    const { reply, refusal } = authenticator.answer(message);
    this.socket.write(reply);
    if (refusal) throw new Rejection('unauthorised', refusal);
    this.authenticator = undefined;
  }

  private reject(rejection: Rejection): void {
    this.host.rejected(this.peer, rejection);
    this.close();
  }

  /** The messages that were taken are still acknowledged, so that they are not sent again. */
  private close(): void {
    if (this.closing) return;
    const { socket, host } = this;
    this.closing = true;
    this.waiting = undefined;
    host.blocked.delete(this);
    host.budget.release(this);
    // Unread bytes would turn the close into a reset, which can discard the last acknowledgements.
    socket.resume();
    // With a memory buffer they wait for delivery, which an outage can put off for longer than any sender waits.
    const patience = setTimeout(() => hangUp(), MAX_BLOCKED_MS).unref();
    const hangUp = (): void => {
      clearTimeout(patience);
      host.ended(this);
      const linger = setTimeout(() => socket.destroy(), 1000).unref();
      socket.once('close', () => clearTimeout(linger)).end();
    };
    void this.replies.written.then(hangUp);
  }
}
