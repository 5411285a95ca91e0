import { existsSync, realpathSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { errorCode, identityKey, type Cursor, type InputContext } from 'tailrace/plugin';
import { Discovery } from './discovery.ts';
import { Directories } from './files/directories.ts';
import { isOwnOutput, statIfPresent } from './files/file-status.ts';
import type { Claims, GenerationChain } from './files/generation-chain.ts';
import { parseNumberedName, parseRotatedName } from './files/rotation-names.ts';
import type { Candidate } from './files/survey.ts';
import { Follower } from './follower.ts';
import { identify } from './identity.ts';
import type { TailOptions } from './options.ts';
import { endOfOlderFile, type TailPosition } from './position.ts';
import { misnamed, problemOf, type Problem } from './problem.ts';
import { TailedSource, type TailedLog } from './tailed-source.ts';

/** Knows which logs are followed: those with a stored position, then those that discovery finds. */
export class LogRegistry {
  readonly discovery: Discovery;
  readonly sources = new Map<string, TailedSource>();

  private readonly options: TailOptions;
  private readonly context: InputContext;
  private readonly firstUseMs: number;
  private readonly keyPrefix: string;
  private readonly directories = new Directories();
  private readonly claims: Claims = new Map();
  private readonly livePaths = new Set<string>();
  private readonly followers = new Map<string, Follower>();
  private openProblems: Problem[] = [];

  constructor(options: TailOptions, context: InputContext, firstUseMs: number) {
    this.options = options;
    this.context = context;
    this.firstUseMs = firstUseMs;
    this.keyPrefix = `tail:${JSON.stringify(options.tag ?? '')}:`;
    this.discovery = new Discovery(options.paths, options.exclude, context.ownDirectories, this.directories);
  }

  get problems(): string[] {
    const logs = [...this.sources.values()].flatMap((tailed) => tailed.logs);
    return [
      ...this.discovery.problems,
      ...this.openProblems,
      ...logs.flatMap(({ problem }) => problem ?? []),
    ].map(({ message }) => message);
  }

  /** A log's live file may be missing while its rotations still hold unread lines, so no glob would find it. */
  restore(): void {
    const saved = this.context.savedPositions<TailPosition>(this.keyPrefix);
    for (const key of numberedLast(saved.keys())) {
      const { path } = saved.get(key)!;
      const livePath = key.slice(this.keyPrefix.length);
      if (this.discovery.matches(path)) this.reportingProblems(path, () => this.follow(path, livePath));
      else if (!existsSync(dirname(livePath))) this.forgetUnmatched(path, livePath);
    }
  }

  /** Returns the sources that gained a log. */
  discover(): TailedSource[] {
    const paths = this.discovery.scan();
    const added: TailedSource[] = [];
    this.openProblems = [];
    for (const path of numberedLast(paths)) {
      if (this.livePaths.has(path)) continue;
      this.reportingProblems(path, () => {
        const matchedPath = this.livePathOf(path, paths);
        if (!matchedPath) return;
        const livePath = realLivePath(matchedPath, path);
        const tailed = !this.namesakeOf(livePath)?.numbered && this.follow(matchedPath, livePath);
        if (tailed) added.push(tailed);
      });
    }
    // A glob may match nothing, but a single run that was given a file's name cannot succeed without it.
    for (const { file } of this.context.once ? this.discovery.patterns : []) {
      if (file) this.reportingProblems(file, () => this.requireRegularFile(file));
    }
    for (const { message, cause } of [...this.discovery.problems, ...this.openProblems])
      this.context.log.error(message, cause);
    return added;
  }

  /** Lets go of the logs that no longer exist, and of their source once it has none. */
  prune(key: string, tailed: TailedSource): void {
    for (const log of tailed.logs.filter(({ follower }) => follower.gone)) {
      if (log.follower.step()) continue;
      tailed.logs.splice(tailed.logs.indexOf(log), 1);
      this.livePaths.delete(log.livePath);
      this.followers.delete(log.livePath);
      this.directories.forget(dirname(log.livePath));
      log.follower.chain.close();
      log.cursor.forget();
    }
    if (tailed.logs.length > 0) return;
    this.sources.delete(key);
    tailed.source.close();
  }

  close(): void {
    for (const { logs } of this.sources.values()) for (const { follower } of logs) follower.chain.close();
  }

  private reportingProblems(path: string, open: () => void): void {
    try {
      open();
    } catch (error) {
      if (errorCode(error) === 'ENOENT') this.openProblems.push(...misnamed(path));
      else this.openProblems.push(problemOf(`cannot read ${path}`, error));
    }
  }

  private requireRegularFile(path: string): void {
    const stats = statIfPresent(path);
    if (stats ? stats.isFile() : this.livePaths.has(path)) return;
    const message = `${path} ${stats ? 'is not a regular file' : 'does not exist'}`;
    this.openProblems.push({ message, cause: message });
  }

  private namesakeOf(livePath: string): GenerationChain | undefined {
    const name = parseNumberedName(basename(livePath));
    return name && this.followers.get(join(dirname(livePath), name.liveName))?.chain;
  }

  /** A rotated file that a glob matches belongs to its live file's log; a half-written archive to none. */
  private livePathOf(path: string, matched: ReadonlySet<string>): string | undefined {
    const rotated = parseRotatedName(basename(path));
    if (!rotated || (rotated.infix && !rotated.compressed)) return path;
    if (rotated.temporary) return undefined;
    const livePath = join(dirname(path), rotated.liveName);
    if (matched.has(livePath)) return undefined;
    const known =
      this.livePaths.has(realLivePath(livePath, path)) || identify(livePath, livePath).kind !== 'file';
    return known && this.discovery.matches(livePath) ? livePath : path;
  }

  private follow(matchedPath: string, livePath: string): TailedSource | undefined {
    if (this.livePaths.has(livePath) || this.discovery.isExcluded(livePath)) return undefined;
    // A file that is named is meant; only a glob strays onto the agent's own output.
    if (isOwnOutput(livePath) && !this.discovery.patterns.some(({ file }) => file === matchedPath))
      return undefined;
    const { options, context, directories, claims } = this;
    const skipTo =
      options.start_at === 'end' && existsSync(livePath)
        ? endOfOlderFile(livePath, this.firstUseMs, options.encoding)
        : undefined;
    const identity = identify(matchedPath, livePath, options.tag);
    const sourceKey = identityKey(identity);
    const tailed =
      this.sources.get(sourceKey) ??
      new TailedSource(context.openSource(identity), context.log, context.once);
    this.sources.set(sourceKey, tailed);
    this.livePaths.add(livePath);
    const { source } = tailed;
    const cursor = source.openCursor<TailPosition>(this.keyPrefix + livePath);
    if (!cursor) return undefined;
    const saved = skipTo ? withStart(cursor, { progress: 1, path: matchedPath, ...skipTo }) : cursor.saved;
    const wantsFromStart = ({ path, status }: Candidate): boolean =>
      status.mtimeMs >= this.firstUseMs ||
      (options.start_at === 'beginning' &&
        (identity.kind !== 'file' || this.discovery.matches(join(dirname(matchedPath), basename(path)))));
    const { once, log } = context;
    const host = {
      options,
      once,
      log,
      source,
      cursor,
      matchedPath,
      livePath,
      directories,
      claims,
      wantsFromStart,
      namesake: (): GenerationChain | undefined => this.namesakeOf(livePath),
    };
    const follower = new Follower(host, saved);
    this.followers.set(livePath, follower);
    if (skipTo && !cursor.saved.some(Boolean)) follower.remember(saved[0]!);
    tailed.add({ livePath, follower, cursor } satisfies TailedLog);
    return tailed;
  }

  private forgetUnmatched(matchedPath: string, livePath: string): void {
    const source = this.context.openSource(identify(matchedPath, livePath, this.options.tag));
    source.openCursor(this.keyPrefix + livePath)?.forget();
    source.close();
  }
}

/** app.log comes before app.1.log, which may be one of its rotations. */
function numberedLast(paths: Iterable<string>): string[] {
  const groups: [string[], string[]] = [[], []];
  for (const path of paths) groups[parseNumberedName(basename(path)) ? 1 : 0].push(path);
  return groups.flat();
}

/** Links are followed to the real file, whose own directory is where rotation happens. */
function realLivePath(livePath: string, existingPath: string): string {
  if (livePath === existingPath) return realpathSync.native(livePath);
  return join(realpathSync.native(dirname(livePath)), basename(livePath));
}

/** An output without a position starts where the others are or, if none has one, at the given start. */
function withStart(cursor: Cursor<TailPosition>, start: TailPosition): TailPosition[] {
  const saved = cursor.saved.filter((position) => position !== undefined);
  return saved.length > 0 ? saved : [start];
}
