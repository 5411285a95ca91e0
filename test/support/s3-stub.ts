import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from 'node:http';
import { listenOnLoopback, LOOPBACK_HOST } from './loopback.ts';

export type S3Fault =
  /** Answers with an S3 error document and stores nothing. */
  | { type: 'error'; status: number; code: string; message?: string }
  /** Never answers. */
  | { type: 'hang' }
  /** Stores the object, then closes the connection without answering. */
  | { type: 'store-then-drop' }
  /** Resets the connection and stores nothing. */
  | { type: 'reset' };

export interface PutAttempt {
  bucket: string;
  key: string;
  headers: IncomingHttpHeaders;
  body: Buffer;
  /** When the body's last byte arrived, since the epoch. */
  arrivalTimeMs: number;
  /** 1 for the first request for this key. */
  attemptNumber: number;
  fault?: S3Fault;
}

export type FaultHook = (attempt: PutAttempt) => S3Fault | undefined | Promise<S3Fault | undefined>;

/** A loopback server for path-style PutObject, which keeps everything in memory and checks no signature. */
export class S3Stub {
  /** The attempt that last stored each key, whatever its bucket. */
  readonly objects = new Map<string, PutAttempt>();
  /** Every complete request, in order of arrival. */
  readonly attempts: PutAttempt[] = [];
  /** Decides each request's fate once its body has arrived. It can also delay the answer, by being slow. */
  injectFault: FaultHook | undefined;
  /** Called after each object is stored. */
  onStored: ((attempt: PutAttempt) => void) | undefined;

  private port = 0;
  private readonly attemptCounts = new Map<string, number>();
  // Node answers `Expect: 100-continue` by itself.
  private readonly server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const parts: Buffer[] = [];
    request.on('data', (part: Buffer) => parts.push(part));
    request.on('end', () => void this.answer(request, Buffer.concat(parts), response));
  });

  static async start(injectFault?: FaultHook): Promise<S3Stub> {
    const stub = new S3Stub();
    stub.injectFault = injectFault;
    await stub.restart();
    return stub;
  }

  get endpoint(): string {
    return `http://${LOOPBACK_HOST}:${this.port}`;
  }

  /** Drops every connection and refuses new ones. The objects stay. */
  async stop(): Promise<void> {
    if (!this.server.listening) return;
    const closed = once(this.server.close(), 'close');
    this.server.closeAllConnections();
    await closed;
  }

  /** Listens again on the same port. */
  async restart(): Promise<void> {
    await this.stop();
    this.port = await listenOnLoopback(this.server, this.port);
  }

  private async answer(request: IncomingMessage, body: Buffer, response: ServerResponse): Promise<void> {
    // Not `new URL`, which would resolve `..` in a key and so hide it from a test.
    const [, bucket, encodedKey] = /^\/([^/?]+)\/([^?]+)/.exec(request.url ?? '') ?? [];
    if (request.method !== 'PUT' || bucket === undefined || encodedKey === undefined) {
      return sendError(response, 501, 'NotImplemented', 'The stub only takes path-style PutObject');
    }
    const attempt = this.recordAttempt(bucket, decodeURIComponent(encodedKey), request.headers, body);
    const fault = await this.injectFault?.(attempt);
    attempt.fault = fault;
    switch (fault?.type) {
      case 'error':
        return sendError(response, fault.status, fault.code, fault.message ?? fault.code);
      case 'hang':
        return;
      case 'reset':
        request.socket.resetAndDestroy();
        return;
      case 'store-then-drop':
        this.store(attempt);
        request.socket.destroy();
        return;
      case undefined:
        this.store(attempt);
        response.writeHead(200, { etag: `"${md5Hex(body)}"`, 'content-length': 0 }).end();
    }
  }

  private recordAttempt(bucket: string, key: string, headers: IncomingHttpHeaders, body: Buffer): PutAttempt {
    const attemptNumber = (this.attemptCounts.get(key) ?? 0) + 1;
    this.attemptCounts.set(key, attemptNumber);
    const attempt = { bucket, key, headers, body, arrivalTimeMs: Date.now(), attemptNumber };
    this.attempts.push(attempt);
    return attempt;
  }

  private store(attempt: PutAttempt): void {
    this.objects.set(attempt.key, attempt);
    this.onStored?.(attempt);
  }
}

function md5Hex(bytes: Buffer): string {
  return createHash('md5').update(bytes).digest('hex');
}

function sendError(response: ServerResponse, status: number, code: string, message: string): void {
  const document = `<?xml version="1.0" encoding="UTF-8"?><Error><Code>${code}</Code><Message>${message}</Message></Error>`;
  response.writeHead(status, {
    'content-type': 'application/xml',
    'content-length': Buffer.byteLength(document),
  });
  response.end(document);
}
