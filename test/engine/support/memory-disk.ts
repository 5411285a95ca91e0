import { basename, dirname } from 'node:path';
import type { Disk } from '../../../src/storage/disk.ts';
import type { Random } from '../../support/random.ts';

/** Smaller than a real one, so that even short frames can tear. */
const PAGE_BYTES = 256;

class Inode {
  cached: Buffer = Buffer.alloc(0);
  durable: Buffer = Buffer.alloc(0);
  readonly dirtyPages = new Set<number>();

  writeBack(length: number, survives: () => boolean) {
    this.durable = Buffer.concat([this.durable], length);
    for (const page of this.dirtyPages) {
      const start = page * PAGE_BYTES;
      if (start < Math.min(length, this.cached.length) && survives()) {
        this.cached.copy(this.durable, start, start, start + PAGE_BYTES);
      }
    }
    this.dirtyPages.clear();
  }
}

/** A creation, a removal or, with both names, a rename, which is atomic. */
interface NameChange {
  inode: Inode;
  from?: string;
  to?: string;
}

/** After a failed sync, Linux either forgets the dirty pages or keeps them as if they were written. */
export type SyncOutcome = 'ok' | 'drop' | 'strand';

function failure(code: string, path: string) {
  return Object.assign(new Error(`${code}: ${path}`), { code });
}

/** A filesystem with a page cache, where nothing is durable until its sync has completed. */
export class MemoryDisk implements Disk {
  files = new Map<string, Inode>();
  /** While set, a write that would make a file longer stops halfway. */
  full = false;
  readonly refusedWrites: string[] = [];
  /** While set, syncs wait in `pendingSyncs`. */
  holdSyncs: (path: string) => boolean = () => false;
  readonly pendingSyncs: ((outcome: SyncOutcome) => void)[] = [];

  private readonly directories = new Set<string>();
  private readonly durableFiles = new Map<string, Inode>();
  private nameChanges: NameChange[] = [];

  makeDirectory(path: string) {
    for (; path !== '/'; path = dirname(path)) this.directories.add(path);
  }

  list(directory: string) {
    const paths = [...this.directories, ...this.files.keys()];
    return paths.filter((path) => dirname(path) === directory).map((path) => basename(path));
  }

  size(path: string) {
    return this.inode(path).cached.length;
  }

  read(path: string, target: Buffer) {
    return target.subarray(0, this.inode(path).cached.copy(target));
  }

  write(path: string, bytes: Buffer, offset: number) {
    if (!this.files.has(path)) this.changeName({ inode: new Inode(), to: path });
    const inode = this.inode(path);
    const refused = this.full && offset + bytes.length > inode.cached.length;
    const end = offset + (refused ? bytes.length >> 1 : bytes.length);
    if (end > inode.cached.length) inode.cached = Buffer.concat([inode.cached], end);
    bytes.copy(inode.cached, offset, 0, end - offset);
    for (let page = Math.floor(offset / PAGE_BYTES); page * PAGE_BYTES < end; page++)
      inode.dirtyPages.add(page);
    if (!refused) return;
    this.refusedWrites.push(path);
    throw failure('ENOSPC', path);
  }

  truncate(path: string, length: number) {
    const inode = this.inode(path);
    inode.cached = Buffer.concat([inode.cached], length);
  }

  rename(from: string, to: string) {
    this.changeName({ inode: this.inode(from), from, to });
  }

  remove(path: string) {
    if (this.files.has(path)) this.changeName({ inode: this.inode(path), from: path });
  }

  async sync(path: string) {
    const inode = this.directories.has(path) ? undefined : this.inode(path);
    const changes = this.nameChanges.filter(({ from, to }) => dirname((to ?? from)!) === path);
    const outcome = this.holdSyncs(path)
      ? await new Promise<SyncOutcome>((resolve) => this.pendingSyncs.push(resolve))
      : 'ok';
    inode?.writeBack(inode.cached.length, () => outcome === 'ok');
    if (inode && outcome === 'drop') inode.cached = Buffer.from(inode.durable);
    if (outcome !== 'ok') throw failure('EIO', path);
    this.persistNames((change) => changes.includes(change));
  }

  /** Each unsynced page, length and name survives with the given chance. */
  losePower(random: Random, survival: number) {
    const survives = () => random.between(0, 1) < survival;
    this.persistNames(survives);
    this.nameChanges = [];
    this.files = new Map(this.durableFiles);
    for (const inode of this.files.values()) {
      inode.writeBack((survives() ? inode.cached : inode.durable).length, survives);
      inode.cached = Buffer.from(inode.durable);
    }
  }

  private inode(path: string) {
    const inode = this.files.get(path);
    if (!inode) throw failure('ENOENT', path);
    return inode;
  }

  private changeName(change: NameChange) {
    if (change.from) this.files.delete(change.from);
    if (change.to) this.files.set(change.to, change.inode);
    this.nameChanges.push(change);
  }

  private persistNames(chosen: (change: NameChange) => boolean) {
    this.nameChanges = this.nameChanges.filter((change) => {
      if (!chosen(change)) return true;
      for (const [path, inode] of this.durableFiles)
        if (inode === change.inode) this.durableFiles.delete(path);
      if (change.to) this.durableFiles.set(change.to, change.inode);
      return false;
    });
  }
}
