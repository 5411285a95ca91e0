import {
  bytesOf,
  digest,
  fieldsOf,
  ownHostname,
  packControl,
  randomToken,
  sameSecret,
  unpackControl,
} from '../../shared/forward/handshake.ts';
import type { ForwardInputOptions } from './options.ts';

/** The server's side of one connection's handshake. */
export class Authenticator {
  private readonly options: ForwardInputOptions;
  private readonly sharedKey: string;
  private readonly nonce = randomToken();
  private readonly passwordSalt: string;

  constructor(options: ForwardInputOptions, sharedKey: string) {
    this.options = options;
    this.sharedKey = sharedKey;
    this.passwordSalt = options.users ? randomToken() : '';
  }

  greeting(): Uint8Array {
    return packControl(['HELO', { nonce: this.nonce, auth: this.passwordSalt, keepalive: true }]);
  }

  answer(message: Buffer): { reply: Uint8Array; refusal: string | undefined } {
    const ping = fieldsOf(unpackControl(message), 'PING');
    const field = (index: number): Buffer => bytesOf(ping?.[index]);
    const [hostname, salt, keyDigest, username, passwordDigest] = [
      field(0),
      field(1),
      field(2),
      field(3),
      field(4),
    ];
    const knowsUser = this.options.users?.some(
      (user) =>
        sameSecret(user.username, username) &&
        sameSecret(digest(this.passwordSalt, username, user.password), passwordDigest),
    );
    let refusal: string | undefined;
    if (!ping) refusal = 'a shared key is required';
    else if (!sameSecret(digest(salt, hostname, this.nonce, this.sharedKey), keyDigest))
      refusal = 'the shared key is wrong';
    else if (knowsUser === false) refusal = 'the user name or password is wrong';
    const self = ownHostname(this.options.self_hostname);
    const proof = refusal ? '' : digest(salt, self, this.nonce, this.sharedKey);
    return { reply: packControl(['PONG', !refusal, refusal ?? '', self, proof]), refusal };
  }
}
