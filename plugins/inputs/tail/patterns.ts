import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, join, relative, resolve } from 'node:path';
import picomatch from 'picomatch';
import { escapePath } from 'tinyglobby';

/** A configured path as the directory to search from and the glob to apply below it. */
export interface Pattern {
  readonly base: string;
  readonly glob: string;
  /** The one file that it names, if it is no glob. */
  readonly file?: string;
  matches(path: string): boolean;
}

function isDirectory(path: string): boolean {
  // The slash asks for a directory in one call; a file can be rotated away between two.
  return existsSync(join(path, '/'));
}

/** Names that exist are taken as they stand, even if they hold brackets or other glob characters. */
function split(written: string): Omit<Pattern, 'matches'>[] {
  let literal = written.lastIndexOf('/') + 1;
  while (literal > 1 && !isDirectory(written.slice(0, literal)))
    literal = written.lastIndexOf('/', literal - 2) + 1;
  const { base, glob, isGlob } = picomatch.scan(written.slice(literal), { unescape: true });
  if (isGlob && !existsSync(written)) return [{ base: resolve(written.slice(0, literal), base), glob }];
  const path = resolve(written);
  const asDirectory = { base: path, glob: '**/*.log' };
  if (isDirectory(path)) return [asDirectory];
  const asFile = { base: dirname(path), glob: escapePath(basename(path)), file: path };
  // What does not exist yet may turn out to be either.
  return existsSync(path) ? [asFile] : [asFile, asDirectory];
}

export function isInside(directory: string, path: string): boolean {
  return path.startsWith(join(directory, '/'));
}

export function compilePatterns(written: string): Pattern[] {
  return split(written.startsWith('~/') ? join(homedir(), written.slice(1)) : written).map(
    ({ base, glob, file }) => {
      const matcher = picomatch(glob, { dot: true });
      return { base, glob, file, matches: (path) => isInside(base, path) && matcher(relative(base, path)) };
    },
  );
}

export function compileExclusion(written: string): (path: string) => boolean {
  if (!written.includes('/')) {
    const matcher = picomatch(written, { dot: true });
    return (path) => matcher(basename(path));
  }
  // A pattern that starts with a wildcard is meant to apply anywhere, not below the working directory.
  const patterns = compilePatterns(
    written.startsWith('*') ? `/**/${written.replace(/^\*+\//, '')}` : written,
  );
  return (path) => patterns.some((pattern) => pattern.matches(path));
}
