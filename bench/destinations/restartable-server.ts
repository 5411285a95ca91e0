import { once } from 'node:events';
import type { Server, Socket } from 'node:net';
import { listenOnLoopback } from '../../test/support/loopback.ts';
import type { Destination } from './destination.ts';

/** Listens on a free loopback port, and gives the server a destination's `stop` and `restart`. */
export async function startRestartable(
  server: Server,
): Promise<{ port: number } & Pick<Destination, 'stop' | 'restart'>> {
  const sockets = new Set<Socket>();
  server.on('connection', (socket) => {
    sockets.add(socket);
    socket.once('close', () => sockets.delete(socket));
  });
  const port = await listenOnLoopback(server);

  const stop = async (): Promise<void> => {
    if (!server.listening) return;
    const closed = once(server.close(), 'close');
    for (const socket of sockets) socket.destroy();
    await closed;
  };
  const restart = async (): Promise<void> => {
    await stop();
    await listenOnLoopback(server, port);
  };
  return { port, stop, restart };
}
