import type { Dirent, readdirSync } from 'node:fs';
import { resolve } from 'node:path';
import { globSync } from 'tinyglobby';
import type { Directories, Listing } from './files/directories.ts';
import { compileExclusion, compilePatterns, isInside, type Pattern } from './patterns.ts';
import { misnamed, problemOf, type Problem } from './problem.ts';

/** A directory that changed this recently is likely to change again: a pod's containers start one by one. */
const YOUNG_MS = 30_000;
const OLD_CHECK_INTERVAL_MS = 4000;
/** Catches what no directory's time shows, such as a symlink whose target appears later. */
const RESCAN_INTERVAL_MS = 30_000;

interface Visit {
  listing: Listing | undefined;
  changedAtMs: number;
}

/** Finds the paths that match, and tells cheaply when they may have changed. */
export class Discovery {
  readonly patterns: readonly Pattern[];
  /** Why directories could not be listed in the last scan. */
  problems: Problem[] = [];

  private readonly exclusions: readonly ((path: string) => boolean)[];
  private readonly directories: Directories;
  private visits = new Map<string, Visit>();
  private scannedAtMs = -Infinity;
  private oldCheckedAtMs = 0;

  constructor(
    paths: readonly string[],
    exclude: readonly string[],
    ownDirectories: readonly string[],
    directories: Directories,
  ) {
    this.patterns = paths.flatMap(compilePatterns);
    this.exclusions = [
      ...exclude.map(compileExclusion),
      // A path that is named inside one of these is meant; only a glob from above strays into them.
      ...ownDirectories
        .filter((directory) => !this.patterns.some(({ base }) => isInside(directory, `${base}/`)))
        .map((directory) => (path: string) => isInside(directory, path)),
    ];
    this.directories = directories;
  }

  isExcluded(path: string): boolean {
    return this.exclusions.some((excludes) => excludes(path));
  }

  matches(path: string): boolean {
    return this.patterns.some((pattern) => pattern.matches(path)) && !this.isExcluded(path);
  }

  /** Whether a directory has changed lately, so that the next checks should come soon. */
  get lively(): boolean {
    const youngAfterMs = performance.now() - YOUNG_MS;
    for (const visit of this.visits.values()) if (visit.changedAtMs > youngAfterMs) return true;
    return false;
  }

  needsScan(): boolean {
    const nowMs = performance.now();
    if (nowMs - this.scannedAtMs >= RESCAN_INTERVAL_MS) return true;
    const checkOld = nowMs - this.oldCheckedAtMs >= OLD_CHECK_INTERVAL_MS;
    if (checkOld) this.oldCheckedAtMs = nowMs;
    for (const [directory, { listing, changedAtMs }] of this.visits) {
      const due =
        checkOld || nowMs - changedAtMs < YOUNG_MS || this.patterns.some(({ base }) => base === directory);
      if (due && this.list(directory, []) !== listing) return true;
    }
    return false;
  }

  scan(): Set<string> {
    const nowMs = performance.now();
    const firstScan = this.scannedAtMs === -Infinity;
    const visits = new Map<string, Visit>();
    this.problems = [];
    const readDirectory = (path: string): Dirent[] => {
      const directory = resolve(path);
      const listing = this.list(directory, this.problems);
      const earlier = this.visits.get(directory);
      const changedAtMs = earlier && earlier.listing === listing ? earlier.changedAtMs : nowMs;
      visits.set(directory, { listing, changedAtMs: firstScan ? -Infinity : changedAtMs });
      return listing?.entries ?? [];
    };
    const fs = { readdirSync: readDirectory as unknown as typeof readdirSync };
    const paths = this.patterns.flatMap(({ base, glob }) =>
      globSync(glob, { cwd: base, absolute: true, dot: true, expandDirectories: false, fs }),
    );
    for (const directory of this.visits.keys())
      if (!visits.has(directory)) this.directories.forget(directory);
    this.visits = visits;
    this.scannedAtMs = this.oldCheckedAtMs = nowMs;
    return new Set(paths.filter((path) => !this.isExcluded(path)));
  }

  private list(directory: string, problems: Problem[]): Listing | undefined {
    try {
      const listing = this.directories.list(directory);
      if (listing.directory !== directory && !this.isExcluded(directory))
        problems.push(...misnamed(directory));
      return listing;
    } catch (error) {
      problems.push(problemOf(`cannot list ${directory}`, error));
      return undefined;
    }
  }
}
