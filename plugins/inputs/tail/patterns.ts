import { existsSync } from 'node:fs';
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

/** A name that exists is taken as it stands, even if it holds brackets or other glob characters. */
function split(written: string): Omit<Pattern, 'matches'> {
  const { base, glob, isGlob } = picomatch.scan(written, { unescape: true });
  if (isGlob && !existsSync(written)) return { base: resolve(base), glob };
  const path = resolve(written);
  // The slash asks for a directory in one call; a file can be rotated away between two.
  if (existsSync(join(path, '/'))) return { base: path, glob: '**/*.log' };
  return { base: dirname(path), glob: escapePath(basename(path)), file: path };
}

export function isInside(directory: string, path: string): boolean {
  return path.startsWith(join(directory, '/'));
}

export function compilePattern(written: string): Pattern {
  const { base, glob, file } = split(written);
  const matcher = picomatch(glob, { dot: true });
  return { base, glob, file, matches: (path) => isInside(base, path) && matcher(relative(base, path)) };
}

export function compileExclusion(written: string): (path: string) => boolean {
  if (!written.includes('/')) {
    const matcher = picomatch(written, { dot: true });
    return (path) => matcher(basename(path));
  }
  // A pattern that starts with a wildcard is meant to apply anywhere, not below the working directory.
  const pattern = compilePattern(written.startsWith('*') ? `/**/${written.replace(/^\*+\//, '')}` : written);
  return (path) => pattern.matches(path);
}
