import { credentialFailure, isAccessDenied } from './errors.ts';

/** An SDK client that is replaced, and so looks its credentials up again, whenever they may be the trouble. */
export class RenewableClient<Client> {
  private readonly create: () => Promise<Client>;
  private client: Promise<Client> | undefined;

  constructor(create: () => Promise<Client>) {
    this.create = create;
  }

  async use<Result>(signal: AbortSignal, call: (client: Client) => Promise<Result>): Promise<Result> {
    // A credential lookup has no deadline of its own, and every later request would wait for it.
    signal.addEventListener('abort', () => this.renew());
    try {
      return await call(await (this.client ??= this.create()));
    } catch (error) {
      if (credentialFailure(error as Error) || isAccessDenied(error as Error)) this.renew();
      throw error;
    }
  }

  renew(): void {
    this.client = undefined;
  }
}
