import { forwardEncoding, type Chunk, type Log, type Output, type Refusal } from 'tailrace/plugin';
import { packedForwardMessage } from './message.ts';
import type { ForwardOutputOptions } from './options.ts';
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
    const { max_message_size: maxBytes } = this.options;
    const progress = this.interrupted.get(chunk.id) ?? { acknowledged: new Set(), uncertain: undefined };
    const { server, connection } = await this.pool.acquire(progress.uncertain, signal);
    try {
      signal.throwIfAborted();
      const pieces = chunk.split({ rawBytes: maxBytes });
      const unsent = pieces.filter(
        ({ rawBytes, firstRecord }) => rawBytes <= maxBytes && !progress.acknowledged.has(firstRecord),
      );
      this.remember(chunk.id, progress);
      // It gets one more try; after that, a repeat is better than a wait.
      progress.uncertain = progress.uncertain === server ? undefined : server;
      await Promise.all(
        unsent.map(async (piece) => {
          await connection.send(packedForwardMessage(chunk, piece, this.options), signal);
          progress.acknowledged.add(piece.firstRecord);
        }),
      );
      this.pool.release(server);
      this.interrupted.delete(chunk.id);
      const records = pieces
        .filter(({ rawBytes }) => rawBytes > maxBytes)
        .map(({ firstRecord }) => firstRecord);
      return { records, reason: `a record is larger than max_message_size, ${maxBytes} bytes` };
    } catch (error) {
      // The engine has moved on, and a server that is silent for so long is not worth a second wait.
      if (signal.aborted) progress.uncertain = undefined;
      throw new Error(this.pool.release(server, error));
    }
  }

  close(): void {
    this.pool.close();
  }

  private remember(id: string, progress: Progress): void {
    this.interrupted.set(id, progress);
    if (this.interrupted.size > MAX_INTERRUPTED_CHUNKS)
      this.interrupted.delete(this.interrupted.keys().next().value!);
  }
}
