import { once } from 'node:events';
import net from 'node:net';
import tls from 'node:tls';
import {
  errorCode,
  errorMessage,
  UserError,
  type Input,
  type InputContext,
  type InputStatus,
} from 'tailrace/plugin';
import { HANDSHAKE_TIMEOUT_MS } from '../../shared/forward/handshake.ts';
import { describeTlsError, followTlsFiles, loadTlsFiles } from '../../shared/tls.ts';
import { OpenSources } from './open-sources.ts';
import type { ForwardInputOptions } from './options.ts';
import { ReceiveBudget } from './receive-budget.ts';
import { Rejection } from './rejection.ts';
import { SenderConnection, type ConnectionHost } from './sender-connection.ts';

const CHECK_INTERVAL_MS = 1000;
/** A fleet reconnects all at once after a restart. */
const LISTEN_BACKLOG = 4096;

function createServer({ tls: files }: ForwardInputOptions): net.Server {
  // A sender may close its side and still wait for its acknowledgements.
  const common = { allowHalfOpen: true };
  if (!files) return net.createServer(common);
  const requestCert = files.ca_file !== undefined;
  return tls.createServer({
    ...common,
    ...loadTlsFiles(files),
    requestCert,
    handshakeTimeout: HANDSHAKE_TIMEOUT_MS,
  });
}

/** Accepts senders, and keeps what their connections share. */
export class ForwardInput implements Input {
  private readonly context: InputContext;
  private readonly server: net.Server;
  private readonly host: ConnectionHost;
  private readonly connections = new Set<SenderConnection>();
  private checkTimer: NodeJS.Timeout | undefined;
  private stopFollowingTls: (() => void) | undefined;
  private finish: (() => void) | undefined;
  private stopped = false;

  private constructor(options: ForwardInputOptions, context: InputContext) {
    this.context = context;
    this.host = {
      options,
      sources: new OpenSources(context, options.max_tags),
      budget: new ReceiveBudget(),
      blocked: new Set(),
      rejected: (peer, { reason, message }, connectionKept) => {
        context.countRejection(reason);
        context.log.warn(
          `${connectionKept ? 'refused a message' : 'closed the connection'} from ${peer}, as ${message}`,
          reason,
        );
      },
      ended: (connection) => {
        this.connections.delete(connection);
        this.finishIfDone();
      },
    };
    this.server = createServer(options);
    this.server.maxConnections = options.max_connections;
    this.server
      .on(options.tls ? 'secureConnection' : 'connection', (socket: net.Socket) => {
        if (this.stopped) socket.destroy();
        else this.connections.add(new SenderConnection(socket, this.host));
      })
      .on('drop', (peer) => {
        const cause = `${options.max_connections} others are open; see max_connections`;
        this.host.rejected(peer?.remoteAddress ?? 'a sender', new Rejection('too_many_connections', cause));
      })
      .on('tlsClientError', (error: Error, socket: tls.TLSSocket) => {
        const cause = socket.authorizationError
          ? `its certificate is refused (${String(socket.authorizationError)})`
          : describeTlsError(error);
        // Health checks connect and hang up without a word.
        const silent = errorCode(error) === 'ECONNRESET' && !socket.authorizationError;
        if (!silent)
          this.host.rejected(socket.remoteAddress ?? 'a sender', new Rejection('unauthorised', cause));
        socket.destroy();
      });
  }

  static async listen(options: ForwardInputOptions, context: InputContext): Promise<ForwardInput> {
    const input = new ForwardInput(options, context);
    if (context.once) {
      context.log.warn('the forward input does not listen during a run with --once');
      return input;
    }
    const { server } = input;
    try {
      await once(server.listen({ ...options.listen, backlog: LISTEN_BACKLOG }), 'listening');
    } catch (error) {
      throw new UserError(`the forward input cannot listen: ${errorMessage(error)}`);
    }
    server.on('error', (error) => context.log.error(`cannot accept a connection: ${error.message}`));
    if (server instanceof tls.Server) {
      input.stopFollowingTls = followTlsFiles(options.tls!, context.log, (files) =>
        server.setSecureContext(files),
      );
    }
    const { address, port } = server.address() as net.AddressInfo;
    context.log.info(`listening for forward on ${address}:${port}`);
    if (!/^(127\.|::1$)/.test(address) && options.shared_key === undefined && !options.tls?.ca_file) {
      context.log.warn('anyone who can reach this port can write logs; set shared_key or tls.ca_file');
    }
    return input;
  }

  run(): Promise<void> {
    this.checkTimer = setInterval(
      () => this.check(),
      Math.min(CHECK_INTERVAL_MS, this.host.options.idle_timeout),
    );
    const finished = new Promise<void>((resolve) => (this.finish = resolve));
    if (this.context.once) this.stop();
    return finished;
  }

  resume(): void {
    for (const connection of this.host.blocked) connection.proceed();
    this.host.budget.grant();
  }

  stop(): void {
    this.stopped = true;
    clearInterval(this.checkTimer);
    this.stopFollowingTls?.();
    this.server.close();
    for (const connection of this.connections) connection.shutDown();
    this.finishIfDone();
  }

  status(): InputStatus {
    let lagBytes = 0;
    for (const connection of this.connections) lagBytes += connection.heldBytes;
    return { lagBytes, heldBytes: 0, problems: [] };
  }

  private check(): void {
    for (const connection of this.connections) connection.checkDeadlines();
    this.host.budget.checkProgress();
    this.resume();
    this.host.sources.closeIdle();
  }

  private finishIfDone(): void {
    if (this.stopped && this.connections.size === 0) this.finish?.();
  }
}
