import { once } from 'node:events';
import { createServer, type AddressInfo, type Server } from 'node:net';

export const LOOPBACK_HOST = '127.0.0.1';

export const TEST_REGION = 'us-east-1';
export const TEST_CREDENTIALS = { accessKeyId: 'tailrace-test', secretAccessKey: 'tailrace-test-secret' };

/** Static keys for a child process, so that no credential chain looks beyond this machine. */
export const TEST_AWS_ENV = {
  AWS_ACCESS_KEY_ID: TEST_CREDENTIALS.accessKeyId,
  AWS_SECRET_ACCESS_KEY: TEST_CREDENTIALS.secretAccessKey,
  AWS_REGION: TEST_REGION,
  AWS_EC2_METADATA_DISABLED: 'true',
};

/** Listens on the given port, or on any free one, and returns the port. */
export async function listenOnLoopback(server: Server, port = 0): Promise<number> {
  await once(server.listen(port, LOOPBACK_HOST), 'listening');
  return (server.address() as AddressInfo).port;
}

/** A port for a child process to listen on. */
export async function findFreePort(): Promise<number> {
  const server = createServer();
  const port = await listenOnLoopback(server);
  await once(server.close(), 'close');
  return port;
}
