import type { Encoding } from './encoder.ts';
import { forwardEncoding } from './forward-encoder.ts';
import { jsonEncoding } from './json-encoder.ts';
import { rawEncoding } from './raw-encoder.ts';

/** The encoding that a stored chunk names. */
export function encodingNamed(name: string): Encoding {
  return [forwardEncoding, rawEncoding].find((encoding) => encoding.name === name) ?? jsonEncoding;
}
