import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import { hostname } from 'node:os';
import { decode, encode } from '@msgpack/msgpack';

// server ["HELO", {nonce, auth, keepalive}]
// client ["PING", hostname, salt, key digest, user name, password digest]
// server ["PONG", accepted, reason, hostname, key digest]

/** Room for a handshake or an acknowledgement. */
export const MAX_CONTROL_BYTES = 16 * 1024;
export const HANDSHAKE_TIMEOUT_MS = 10_000;

type Part = string | Uint8Array;

/** Fluentd refuses a peer that has its own name, which two agents on one host would otherwise share. */
export function ownHostname(configured: string | undefined): string {
  return configured ?? `tailrace.${hostname()}`;
}

/** Sixteen characters of text: Fluent Bit takes no binary fields, and expects that length. */
export function randomToken(): string {
  return randomBytes(12).toString('base64url');
}

export function digest(...parts: Part[]): string {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha512')).digest('hex');
}

export function sameSecret(a: Part, b: Part): boolean {
  return timingSafeEqual(Buffer.from(digest(a)), Buffer.from(digest(b)));
}

export function packControl(message: unknown): Uint8Array {
  return encode(message);
}

/** Strings stay bytes, since peers put random bytes in them. */
export function unpackControl(message: Buffer): unknown {
  return decode(new Uint8Array(message), { rawStrings: true, maxArrayLength: 16, maxMapLength: 16 });
}

export function bytesOf(field: unknown): Buffer {
  return Buffer.from(field instanceof Uint8Array ? field : []);
}

/** The fields after the name, if the message has that name. */
export function fieldsOf(message: unknown, name: 'HELO' | 'PING' | 'PONG'): unknown[] | undefined {
  return Array.isArray(message) && bytesOf(message[0]).toString() === name ? message.slice(1) : undefined;
}
