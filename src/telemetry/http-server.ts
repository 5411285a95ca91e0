import { once } from 'node:events';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Pipeline } from '../engine/pipeline.ts';
import { errorMessage, UserError } from '../errors.ts';
import { snapshotRegistry } from './metrics.ts';

const MAX_CONNECTIONS = 64;
const REQUEST_TIMEOUT_MS = 10_000;

async function answer(pipeline: Pipeline, path: string | undefined, response: ServerResponse): Promise<void> {
  if (path === '/metrics') {
    const registry = snapshotRegistry(pipeline.counters, pipeline.status());
    response.setHeader('content-type', registry.contentType).end(await registry.metrics());
  } else if (path === '/healthz') {
    // An outage is no reason to restart the agent, so this says only that it responds.
    response.end('ok\n');
  } else {
    response.writeHead(404).end('try /metrics or /healthz\n');
  }
}

export async function serveTelemetry(
  pipeline: Pipeline,
  address: { host: string; port: number },
): Promise<{ port: number; close(): void }> {
  const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, (request, response) => {
    answer(pipeline, request.url?.split('?')[0], response).catch(() => response.destroy());
  });
  server.maxConnections = MAX_CONNECTIONS;
  try {
    await once(server.listen(address), 'listening');
  } catch (error) {
    throw new UserError(`cannot serve http.listen: ${errorMessage(error)}`);
  }
  return { port: (server.address() as AddressInfo).port, close: () => server.close().closeAllConnections() };
}
