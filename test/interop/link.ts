import type { createCertificates } from '../support/certificates.ts';

/** What the two ends of a connection agree on. Anything left out stays at that end's default. */
export interface Link {
  gzip?: boolean;
  ack?: boolean;
  sharedKey?: string;
  user?: { username: string; password: string };
  tls?: ReturnType<typeof createCertificates> & { isMutual: boolean };
}

export const SHARED_KEY = 'a-shared-key';
export const USER = { username: 'shipper', password: 'a-password' };
