import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gunzipSync } from 'node:zlib';
import { globSync } from 'tinyglobby';
import { parseJsonLines } from '../support/capture.ts';

/** Every file below a directory, by the key that it would have in a bucket. */
export function readDirectoryObjects(directory: string) {
  const keys = globSync('**', { cwd: directory, dot: true }).sort();
  return new Map(keys.map((key) => [key, readFileSync(join(directory, key))]));
}

/** The lines of objects with the default key, each with the pod that its key names. */
export function linesOfObjects(objects: Iterable<[string, Buffer]>) {
  return [...objects].flatMap(([key, gzip]) =>
    parseJsonLines(gunzipSync(gzip)).map(({ log }) => ({ pod: key.split('/').at(-3)!.split('_')[0]!, log })),
  );
}
