import { connect, createServer, type Socket } from 'node:net';
import { listenOnLoopback, LOOPBACK_HOST } from '../../test/support/loopback.ts';

/** With `drop-answers`, uploads land but the agent never hears so, which invites a repeat. */
export type ProxyFault = 'reset' | 'drop-answers';

/** A TCP proxy between two loopback ports. */
export class FaultyProxy {
  endpoint = '';
  private fault: ProxyFault | undefined;
  private readonly clients = new Set<Socket>();
  private readonly server = createServer({ noDelay: true }, (client) => this.relay(client));
  private readonly targetPort: number;

  private constructor(targetPort: number) {
    this.targetPort = targetPort;
  }

  static async start(targetPort: number): Promise<FaultyProxy> {
    const proxy = new FaultyProxy(targetPort);
    proxy.endpoint = `http://${LOOPBACK_HOST}:${await listenOnLoopback(proxy.server)}`;
    return proxy;
  }

  /** Any change resets the open connections, in mid-request or not. */
  setFault(fault: ProxyFault | undefined): void {
    this.fault = fault;
    for (const client of this.clients) client.destroy();
  }

  close(): void {
    this.setFault('reset');
    this.server.close();
  }

  private relay(client: Socket): void {
    if (this.fault === 'reset') return void client.resetAndDestroy();
    const target = connect({ host: LOOPBACK_HOST, port: this.targetPort, noDelay: true });
    const hangUp = (): void => {
      this.clients.delete(client);
      client.destroy();
      target.destroy();
    };
    this.clients.add(client);
    client.on('error', hangUp).on('close', hangUp).pipe(target);
    target.on('error', hangUp);
    if (this.fault === 'drop-answers') target.resume();
    else target.pipe(client);
  }
}
