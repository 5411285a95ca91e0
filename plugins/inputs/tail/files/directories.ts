import { readdirSync, type Dirent } from 'node:fs';
import { join } from 'node:path';
import { errorCode } from 'tailrace/plugin';
import { statIfPresent, statusOfPath, type FileStatus } from './file-status.ts';
import { parseNumberedName, parseRotatedName, type RotatedName } from './rotation-names.ts';

/** File times advance in ticks, so a change within one tick of the last leaves the time as it was. */
const FINE_TICK_MS = 20;
const COARSE_TICK_MS = 2000;

/** A directory's entries at one moment. A directory that has not changed keeps the same object. */
export class Listing {
  readonly directory: string;
  readonly entries: Dirent[];
  private rotated: Map<string, RotatedName[]> | undefined;
  private numbered: Map<string, RotatedName[]> | undefined;
  private byInode: Map<FileStatus['inode'] | undefined, string> | undefined;

  constructor(directory: string, entries: Dirent[]) {
    this.directory = directory;
    this.entries = entries;
  }

  rotatedNamesOf(liveName: string, withNumbered: boolean): readonly RotatedName[] {
    this.rotated ??= this.byLiveName(parseRotatedName);
    const names = this.rotated.get(liveName) ?? [];
    return withNumbered ? [...names, ...this.numberedNamesOf(liveName)] : names;
  }

  numberedNamesOf(liveName: string): readonly RotatedName[] {
    this.numbered ??= this.byLiveName(parseNumberedName);
    return this.numbered.get(liveName) ?? [];
  }

  pathOfInode(inode: FileStatus['inode']): string | undefined {
    this.byInode ??= new Map(
      this.entries
        .filter((entry) => entry.isFile())
        .map(({ name }) => [statusOfPath(join(this.directory, name))?.inode, join(this.directory, name)]),
    );
    return this.byInode.get(inode);
  }

  private byLiveName(parse: (name: string) => RotatedName | undefined): Map<string, RotatedName[]> {
    const groups = new Map<string, RotatedName[]>();
    for (const { name } of this.entries) {
      const parsed = parse(name);
      if (parsed && !groups.get(parsed.liveName)?.push(parsed)) groups.set(parsed.liveName, [parsed]);
    }
    return groups;
  }
}

const MISSING = new Listing('', []);

/** Lists directories, reading one again only when its time says that it has changed. */
export class Directories {
  private readonly cache = new Map<string, { listing: Listing; mtimeMs: number; trusted: boolean }>();

  list(directory: string): Listing {
    const stats = statIfPresent(directory);
    const cached = this.cache.get(directory);
    if (cached?.trusted && cached.mtimeMs === stats?.mtimeMs) return cached.listing;
    this.cache.delete(directory);
    if (!stats?.isDirectory()) return MISSING;
    const { mtimeMs } = stats;
    const trusted = Math.abs(Date.now() - mtimeMs) > (mtimeMs % 1000 === 0 ? COARSE_TICK_MS : FINE_TICK_MS);
    try {
      const listing = new Listing(directory, readdirSync(directory, { withFileTypes: true }));
      this.cache.set(directory, { listing, mtimeMs, trusted });
      return listing;
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return MISSING;
      throw error;
    }
  }

  forget(directory: string): void {
    this.cache.delete(directory);
  }
}
