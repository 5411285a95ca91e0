import net from 'node:net';
import tls from 'node:tls';
import { Framer } from '../../shared/forward/framer.ts';
import {
  bytesOf,
  digest,
  fieldsOf,
  HANDSHAKE_TIMEOUT_MS,
  MAX_CONTROL_BYTES,
  ownHostname,
  packControl,
  randomToken,
  sameSecret,
  unpackControl,
} from '../../shared/forward/handshake.ts';
import type { ForwardOutputOptions } from './options.ts';

export interface Target {
  /** As configured. */
  readonly host: string;
  readonly address: string;
  readonly port: number;
}

export interface Message {
  readonly parts: readonly Uint8Array[];
  /** What the acknowledgement will carry, if one was asked for. */
  readonly ackToken: string | undefined;
}

/** Without acknowledgements, only a server's greeting shows that it wants a key and would discard the records. */
const GREETING_WAIT_MS = 250;

/** Another Tailrace's answer to one message that it did not take. The connection is sound. */
export class MessageRefusal extends Error {
  readonly permanent: boolean;

  constructor(cause: string, permanent: boolean) {
    super(cause);
    this.permanent = permanent;
  }
}

interface Waiter {
  resolve(): void;
  reject(error: Error): void;
}

/** One connection to a server, with any number of messages in flight on it. */
export class ServerConnection {
  /** Resolves after the handshakes. */
  readonly ready: Promise<void>;
  /** Whether new messages may use it. */
  usable = true;

  private readonly options: ForwardOutputOptions;
  private readonly socket: net.Socket;
  private readonly framer = new Framer();
  private readonly unacknowledged = new Map<string, Waiter>();
  private opening: Waiter | undefined;
  private timer: NodeJS.Timeout;
  private expectedProof: ((serverName: Buffer) => string) | undefined;
  private failure: Error | undefined;
  private acknowledgements = 0;
  private sending = 0;

  constructor(target: Target, options: ForwardOutputOptions, secureContext: tls.SecureContext | undefined) {
    this.options = options;
    this.ready = new Promise((resolve, reject) => (this.opening = { resolve, reject }));
    const where = { host: target.address, port: target.port };
    const name = options.tls?.server_name ?? target.host;
    this.socket = options.tls
      ? tls.connect({
          ...where,
          secureContext,
          rejectUnauthorized: options.tls.verify,
          servername: net.isIP(name) ? undefined : name,
          checkServerIdentity: (_, certificate) => tls.checkServerIdentity(name, certificate),
        })
      : net.connect(where);
    this.timer = setTimeout(() => {
      const asked = this.socket.connecting || options.shared_key === undefined || this.expectedProof;
      this.destroy(
        new Error(
          asked ? 'no answer while connecting' : `it did not ask for the shared key${this.tlsHint()}`,
        ),
      );
    }, HANDSHAKE_TIMEOUT_MS);
    this.socket
      .setNoDelay()
      .once(options.tls ? 'secureConnect' : 'connect', () => this.connected())
      .on('data', (bytes: Buffer) => this.receive(bytes))
      .on('error', (error) => this.destroy(error))
      .on('close', () => this.destroy(new Error(this.explainClose())));
  }

  /** Resolves when the server has acknowledged the message or, if none was asked for, when it is written. */
  async send({ parts, ackToken }: Message, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (this.failure) throw this.failure;
    const acknowledgementsBefore = this.acknowledgements;
    let written = false;
    let abort = (): void => {};
    this.sending++;
    try {
      await new Promise<void>((resolve, reject) => {
        abort = () => {
          reject(signal.reason);
          // Unwritten bytes are about to be reused, and a server that answers nobody is as good as gone.
          if (!written || this.acknowledgements === acknowledgementsBefore)
            this.destroy(new Error('it stopped answering'));
        };
        signal.addEventListener('abort', abort);
        if (ackToken) this.unacknowledged.set(ackToken, { resolve, reject });
        this.socket.cork();
        for (const part of parts.slice(0, -1)) this.socket.write(part);
        this.socket.write(parts.at(-1)!, (error) => {
          written = true;
          if (error) reject(this.failure ?? error);
          else if (!ackToken) resolve();
        });
        this.socket.uncork();
      });
    } finally {
      signal.removeEventListener('abort', abort);
      if (ackToken) this.unacknowledged.delete(ackToken);
      this.sending--;
      this.endIfRetired();
    }
  }

  destroy(cause: Error): void {
    this.failure ??= cause;
    this.usable = false;
    clearTimeout(this.timer);
    this.socket.destroy();
    this.opening?.reject(this.failure);
    for (const waiter of this.unacknowledged.values()) waiter.reject(this.failure);
  }

  /** Fluent Bit refuses a handshake by hanging up. */
  private explainClose(): string {
    if (!this.opening) return `it closed the connection without acknowledging${this.tlsHint()}`;
    return `it closed the connection during the handshake${this.expectedProof ? '; check the shared key, user and password' : ''}`;
  }

  private tlsHint(): string {
    return this.options.tls || this.socket.bytesRead > 0 ? '' : '; if it uses TLS, set tls';
  }

  private connected(): void {
    if (this.options.shared_key !== undefined) return;
    if (this.options.ack) return this.opened();
    clearTimeout(this.timer);
    // On a busy machine the timer can come due while the greeting lies unread.
    this.timer = setTimeout(() => setImmediate(() => this.opened()), GREETING_WAIT_MS);
  }

  private opened(): void {
    this.opening?.resolve();
    this.opening = undefined;
    clearTimeout(this.timer);
    // Jittered, so that a fleet does not reconnect in step.
    const lifetimeMs = this.options.connection_lifetime * (1 - Math.random() / 4);
    this.timer = setTimeout(() => {
      this.usable = false;
      this.endIfRetired();
    }, lifetimeMs).unref();
  }

  private endIfRetired(): void {
    if (!this.usable && this.sending === 0) this.socket.destroySoon();
  }

  private receive(bytes: Buffer): void {
    try {
      this.framer.push(bytes);
      for (let message; !this.failure && (message = this.framer.next(MAX_CONTROL_BYTES));)
        this.handle(unpackControl(message));
    } catch {
      this.destroy(new Error('its answer is not in the forward protocol'));
    }
  }

  private handle(message: unknown): void {
    const helo = fieldsOf(message, 'HELO');
    const pong = fieldsOf(message, 'PONG');
    if (helo) return this.ping(helo[0] as { nonce?: unknown; auth?: unknown });
    if (pong) return this.checkPong(pong);
    this.acknowledgements++;
    const { ack, refused, cause, permanent } = message as Record<string, unknown>;
    const waiter = this.unacknowledged.get(bytesOf(refused ?? ack).toString());
    if (refused === undefined) waiter?.resolve();
    else waiter?.reject(new MessageRefusal(bytesOf(cause).toString().slice(0, 300), permanent === true));
  }

  private ping(challenge: { nonce?: unknown; auth?: unknown }): void {
    const { shared_key: key, username = '', password = '' } = this.options;
    if (key === undefined) return this.destroy(new Error('it requires a shared key; set shared_key'));
    const [nonce, passwordSalt] = [bytesOf(challenge.nonce), bytesOf(challenge.auth)];
    const self = ownHostname(this.options.self_hostname);
    const salt = randomToken();
    const passwordDigest = passwordSalt.length > 0 ? digest(passwordSalt, username, password) : '';
    this.expectedProof = (serverName) => digest(salt, serverName, nonce, key);
    this.socket.write(
      packControl(['PING', self, salt, digest(salt, self, nonce, key), username, passwordDigest]),
    );
  }

  private checkPong([accepted, reason, serverName, proof]: unknown[]): void {
    const name = bytesOf(serverName);
    if (accepted !== true) {
      this.destroy(new Error(`it refused the handshake: ${bytesOf(reason).toString().slice(0, 200)}`));
    } else if (!this.expectedProof || !sameSecret(this.expectedProof(name), bytesOf(proof))) {
      this.destroy(new Error('it does not know the shared key'));
    } else {
      this.opened();
    }
  }
}
