import { setMaxListeners } from 'node:events';
import {
  forwardEncoding,
  type Chunk,
  type Log,
  type Output,
  type Piece,
  type Refusal,
} from 'tailrace/plugin';
import { packedForwardMessage } from './message.ts';
import type { ForwardOutputOptions } from './options.ts';
import { MessageRefusal, type ServerConnection } from './server-connection.ts';
import { ServerPool, type Server } from './server-pool.ts';

/** Chunks that the engine has dropped or set aside never come back to be forgotten. */
const MAX_INTERRUPTED_CHUNKS = 10_000;

interface Progress {
  /** Where the pieces that were acknowledged begin. */
  readonly acknowledged: Set<number>;
  /** A server that may have stored pieces without saying so. Only it would know them when they come again. */
  uncertain: Server | undefined;
}

export class ForwardOutput implements Output {
  readonly encoding = forwardEncoding;
  readonly ordered = true;

  private readonly options: ForwardOutputOptions;
  private readonly pool: ServerPool;
  private readonly interrupted = new Map<string, Progress>();

  constructor(options: ForwardOutputOptions, log: Log) {
    this.options = options;
    this.pool = new ServerPool(options, log);
  }

  async write(chunk: Chunk, signal: AbortSignal): Promise<Refusal | void> {
    const progress = this.interrupted.get(chunk.id) ?? { acknowledged: new Set(), uncertain: undefined };
    const { server, connection } = await this.pool.acquire(progress.uncertain, signal);
    this.remember(chunk.id, progress);
    // It gets one more try; after that, a repeat is better than a wait.
    progress.uncertain = progress.uncertain === server ? undefined : server;
    try {
      const refusal = await this.sendPieces(chunk, progress, connection, signal);
      this.pool.release(server);
      this.interrupted.delete(chunk.id);
      return refusal;
    } catch (error) {
      const answered = error instanceof MessageRefusal;
      // A server that is silent for so long is not worth a second wait.
      if (answered || signal.aborted) progress.uncertain = undefined;
      if (!answered) throw new Error(this.pool.release(server, error));
      this.pool.release(server);
      throw new Error(`${server.host}:${server.port}: ${error.message}`);
    }
  }

  close(): void {
    this.pool.close();
  }

  private async sendPieces(
    chunk: Chunk,
    { acknowledged }: Progress,
    connection: ServerConnection,
    signal: AbortSignal,
  ): Promise<Refusal> {
    signal.throwIfAborted();
    setMaxListeners(Infinity, signal);
    const { max_message_size: maxBytes } = this.options;
    const refusal = { records: [] as number[], reason: '' };
    const send = async (piece: Piece): Promise<void> => {
      try {
        if (piece.rawBytes > maxBytes)
          throw new MessageRefusal(`a record is larger than max_message_size, ${maxBytes} bytes`, true);
        await connection.send(packedForwardMessage(chunk, piece, this.options), signal);
        acknowledged.add(piece.firstRecord);
      } catch (error) {
        if (!(error instanceof MessageRefusal && error.permanent)) throw error;
        for (let index = 0; index < piece.records; index++) refusal.records.push(piece.firstRecord + index);
        refusal.reason = error.message;
      }
    };
    const unsent = chunk
      .split({ rawBytes: maxBytes })
      .filter(({ firstRecord }) => !acknowledged.has(firstRecord));
    // All must settle, since those in flight still point into the chunk's memory.
    for (const result of await Promise.allSettled(unsent.map(send)))
      if (result.status === 'rejected') throw result.reason;
    return refusal;
  }

  private remember(id: string, progress: Progress): void {
    this.interrupted.set(id, progress);
    if (this.interrupted.size > MAX_INTERRUPTED_CHUNKS)
      this.interrupted.delete(this.interrupted.keys().next().value!);
  }
}
