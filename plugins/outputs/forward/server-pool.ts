import dns from 'node:dns/promises';
import { createSecureContext, type SecureContext } from 'node:tls';
import { errorMessage, type Address, type Log } from 'tailrace/plugin';
import { describeTlsError, followTlsFiles, loadTlsFiles } from '../../shared/tls.ts';
import type { ForwardOutputOptions } from './options.ts';
import { ServerConnection, type Target } from './server-connection.ts';

/** A server that failed is passed over for this long, doubling with each failure, unless all have failed. */
const AVOID_MS = { first: 1000, longest: 30_000 };
/** A failure may mean that a name has moved, but an outage must not flood the resolver. */
const MIN_RESOLVE_INTERVAL_MS = 1000;

export interface Server extends Target {
  connection?: ServerConnection;
  chunksInFlight: number;
  chosenAtTurn: number;
  failures: number;
  avoidUntilMs: number;
}

function nameOf({ host, address, port }: Target): string {
  return host === address ? `${host}:${port}` : `${host}:${port} (${address})`;
}

/** The addresses behind the configured names, and which of them gets the next chunk. */
export class ServerPool {
  private readonly options: ForwardOutputOptions;
  private readonly log: Log;
  private secureContext: SecureContext | undefined;
  private readonly stopFollowingTls: (() => void) | undefined;
  private readonly serversByName = new Map<Address, Server[]>();
  private resolution: Promise<void> | undefined;
  private resolvedAtMs = -Infinity;
  private failedSinceResolving = false;
  private resolveFailure = '';
  private turn = 0;

  constructor(options: ForwardOutputOptions, log: Log) {
    this.options = options;
    this.log = log;
    this.secureContext = options.tls && createSecureContext(loadTlsFiles(options.tls));
    this.stopFollowingTls =
      options.tls &&
      followTlsFiles(options.tls, log, (files) => (this.secureContext = createSecureContext(files)));
  }

  /** Connects to the least busy server that can be reached. The caller must `release` it. */
  async acquire(
    preferred: Server | undefined,
    signal: AbortSignal,
  ): Promise<{ server: Server; connection: ServerConnection }> {
    await this.resolveIfDue();
    let failure = this.resolveFailure;
    for (const server of this.ranked(preferred)) {
      signal.throwIfAborted();
      if (!server.connection?.usable)
        server.connection = new ServerConnection(server, this.options, this.secureContext);
      const { connection } = server;
      server.chunksInFlight++;
      server.chosenAtTurn = ++this.turn;
      try {
        await connection.ready;
        return { server, connection };
      } catch (error) {
        failure = this.release(server, error)!;
      }
    }
    throw new Error(failure);
  }

  /** Returns the description of the failure, if there was one. */
  release(server: Server, error?: unknown): string | undefined {
    server.chunksInFlight--;
    if (error === undefined) {
      server.failures = 0;
      return undefined;
    }
    const failure = `${nameOf(server)}: ${describeTlsError(error)}`;
    const nowMs = performance.now();
    this.failedSinceResolving = true;
    // Chunks that fail together count once.
    if (server.avoidUntilMs <= nowMs) {
      server.avoidUntilMs = nowMs + Math.min(AVOID_MS.longest, AVOID_MS.first * 2 ** server.failures++);
      // The engine reports an outage, but never hears of one server's failure while another works.
      if (server.failures === 2 && this.servers().length > 1) this.log.warn(`passing over ${failure}`);
    }
    return failure;
  }

  close(): void {
    this.stopFollowingTls?.();
    for (const { connection } of this.servers()) connection?.destroy(new Error('the agent is stopping'));
  }

  private servers(): Server[] {
    return [...this.serversByName.values()].flat();
  }

  private ranked(preferred: Server | undefined): Server[] {
    const nowMs = performance.now();
    const isAvoided = (server: Server): number => Number(server.avoidUntilMs > nowMs);
    return this.servers().sort(
      (a, b) =>
        Number(b === preferred) - Number(a === preferred) ||
        isAvoided(a) - isAvoided(b) ||
        a.chunksInFlight - b.chunksInFlight ||
        a.chosenAtTurn - b.chosenAtTurn,
    );
  }

  private async resolveIfDue(): Promise<void> {
    const ageMs = performance.now() - this.resolvedAtMs;
    const inDoubt = this.failedSinceResolving || this.servers().length === 0;
    if (
      !this.resolution &&
      (ageMs >= this.options.connection_lifetime || (inDoubt && ageMs >= MIN_RESOLVE_INTERVAL_MS))
    ) {
      this.failedSinceResolving = false;
      this.resolution = Promise.all(this.options.servers.map((name) => this.resolve(name))).then(() => {
        this.resolvedAtMs = performance.now();
        this.resolution = undefined;
      });
    }
    // A slow resolver holds nothing up while addresses are known.
    if (this.servers().length === 0) await this.resolution;
  }

  /** The last known addresses stay if the name cannot be resolved. Those that have left finish their chunks. */
  private async resolve(name: Address): Promise<void> {
    const known = this.serversByName.get(name) ?? [];
    try {
      const addresses = await dns.lookup(name.host, { all: true });
      const servers = addresses.map(({ address }) => {
        // A random first turn, so that a fleet does not begin with the same server.
        const fresh = {
          ...name,
          address,
          chunksInFlight: 0,
          chosenAtTurn: -Math.random(),
          failures: 0,
          avoidUntilMs: 0,
        };
        return known.find((server) => server.address === address) ?? fresh;
      });
      this.serversByName.set(name, servers);
    } catch (error) {
      this.resolveFailure = `cannot resolve ${name.host}: ${errorMessage(error)}`;
      if (this.servers().length > 0) this.log.warn(this.resolveFailure);
    }
  }
}
