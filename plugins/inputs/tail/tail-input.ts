import type { Input, InputContext, InputStatus } from 'tailrace/plugin';
import { watchDirectories } from './directory-watcher.ts';
import type { Generation } from './files/generation.ts';
import { LogRegistry } from './log-registry.ts';
import type { TailOptions } from './options.ts';
import type { TailedSource } from './tailed-source.ts';

/** A file is quiet after this many polls without a change, and is then polled less often. */
const QUIET_AFTER_POLLS = 12;
const QUIET_SLOWDOWN = 6;
/** Reading yields this often, so that deliveries and timers keep moving. */
const SLICE_MS = 10;
/** Scans may take one part in this many of the time, however fast directories change. */
const SCAN_TIME_SHARE = 20;

/** Decides when files are looked at and whose turn it is to be read. */
export class TailInput implements Input {
  private readonly options: TailOptions;
  private readonly context: InputContext;
  private readonly registry: LogRegistry;
  /** Sources that may have work, in the order of their turns. */
  private readonly turns = new Set<TailedSource>();
  private readonly paused = new Set<TailedSource>();
  private pollTimer: NodeJS.Timeout | undefined;
  private nextSlice: NodeJS.Immediate | undefined;
  private pollDueAtMs = 0;
  private quietPolledAtMs = 0;
  private nextScanAtMs = 0;
  private descriptorsFreed = false;
  private stopWatching: (() => void) | undefined;
  private finish: (() => void) | undefined;

  private constructor(options: TailOptions, context: InputContext, registry: LogRegistry) {
    this.options = options;
    this.context = context;
    this.registry = registry;
  }

  static async create(options: TailOptions, context: InputContext): Promise<TailInput> {
    const firstUseMs = await context.firstUseMs(`tail:${JSON.stringify(options.paths)}`);
    const input = new TailInput(options, context, new LogRegistry(options, context, firstUseMs));
    if (!context.once) {
      const { patterns } = input.registry.discovery;
      input.stopWatching = await watchDirectories(patterns, context.log, () =>
        input.pollWithin(options.poll_interval / 5),
      );
    }
    return input;
  }

  run(): Promise<void> {
    const finished = new Promise<void>((resolve) => (this.finish = resolve));
    this.registry.restore();
    this.registry.discover();
    if (this.registry.sources.size === 0) {
      const message = `no file matches ${this.options.paths.join(', ')}`;
      this.context.log.warn(this.context.once ? message : `${message} yet`);
    }
    for (const tailed of this.registry.sources.values()) this.turns.add(tailed);
    this.schedulePoll(this.options.poll_interval);
    this.scheduleSlice();
    return finished;
  }

  resume(): void {
    for (const tailed of this.paused) {
      if (tailed.source.paused) continue;
      this.paused.delete(tailed);
      this.turns.add(tailed);
      this.scheduleSlice();
    }
  }

  stop(): void {
    this.stopWatching?.();
    clearTimeout(this.pollTimer);
    clearImmediate(this.nextSlice);
    this.paused.clear();
    this.registry.close();
    this.finish?.();
    this.finish = undefined;
  }

  status(): InputStatus {
    const generations = this.generations();
    return {
      lagBytes: totalLag(generations),
      heldBytes: totalLag(generations.filter(isDeleted)),
      problems: this.registry.problems,
    };
  }

  private generations(sources: Iterable<TailedSource> = this.registry.sources.values()): Generation[] {
    return [...sources].flatMap(({ logs }) => logs.flatMap(({ follower }) => follower.chain.queue));
  }

  private schedulePoll(delayMs: number): void {
    clearTimeout(this.pollTimer);
    this.pollDueAtMs = performance.now() + delayMs;
    this.pollTimer = setTimeout(() => this.poll(), delayMs);
  }

  private pollWithin(delayMs: number): void {
    if (this.finish && performance.now() + delayMs < this.pollDueAtMs) this.schedulePoll(delayMs);
  }

  private poll(): void {
    const { poll_interval: intervalMs } = this.options;
    const { registry } = this;
    const nowMs = performance.now();
    // Half an interval of slack, since timers are not exact.
    const pollQuiet = nowMs - this.quietPolledAtMs >= intervalMs * (QUIET_SLOWDOWN - 0.5);
    if (pollQuiet) this.quietPolledAtMs = nowMs;
    const quietBeforeMs = nowMs - intervalMs * QUIET_AFTER_POLLS;
    let anyActive = false;
    for (const [key, tailed] of registry.sources) {
      if (!pollQuiet && tailed.changedAtMs < quietBeforeMs) continue;
      // With `once`, files are looked at again only to finish what was there at the start.
      if (!this.context.once || tailed.waiting) tailed.poll();
      if (pollQuiet && !tailed.source.paused) registry.prune(key, tailed);
      if (!this.paused.has(tailed)) this.turns.add(tailed);
      anyActive ||= tailed.changedAtMs >= quietBeforeMs;
    }
    if (pollQuiet) this.enforceHeldLimit();
    if (!this.context.once) this.discover();
    this.schedulePoll(anyActive || registry.discovery.lively ? intervalMs : intervalMs * QUIET_SLOWDOWN);
    this.resume();
    if (!this.nextSlice) this.readSlice();
  }

  private discover(): void {
    const startMs = performance.now();
    if (startMs < this.nextScanAtMs || !this.registry.discovery.needsScan()) return;
    for (const tailed of this.registry.discover()) this.turns.add(tailed);
    this.nextScanAtMs = startMs + Math.min(1000, (performance.now() - startMs) * SCAN_TIME_SHARE);
  }

  /** Deleted files keep their disk space while they are open, and only paused sources keep them long. */
  private enforceHeldLimit(): void {
    const heldBySource = [...this.paused].map((tailed) => this.generations([tailed]).filter(isDeleted));
    while (totalLag(heldBySource.flat()) > this.options.max_held_size) {
      const largest = heldBySource.reduce((a, b) => (totalLag(b) > totalLag(a) ? b : a));
      largest.shift()!.detach('abandoned');
    }
  }

  private scheduleSlice(): void {
    this.nextSlice ??= setImmediate(() => {
      this.nextSlice = undefined;
      this.readSlice();
    });
  }

  private readSlice(): void {
    const endAtMs = performance.now() + SLICE_MS;
    // A source that is added again goes to the back, and the loop reaches it again.
    for (const tailed of this.turns) {
      this.turns.delete(tailed);
      if (tailed.source.paused) this.paused.add(tailed);
      else if (tailed.takeTurn(this.options.max_line_size)) this.turns.add(tailed);
      else if (this.context.once) this.windUp(tailed);
      if (performance.now() >= endAtMs) break;
    }
    if (this.turns.size === 0 && this.descriptorsFreed) this.retryStarved();
    if (this.turns.size > 0) return this.scheduleSlice();
    if (!this.context.once || this.paused.size > 0) return;
    const sources = [...this.registry.sources.values()];
    if (sources.some((tailed) => tailed.waiting)) return;
    for (const tailed of sources) for (const { problem } of tailed.starved) tailed.report(problem!);
    this.stop();
  }

  private windUp(tailed: TailedSource): void {
    tailed.source.flush();
    if (tailed.closeFinished()) this.descriptorsFreed = true;
  }

  private retryStarved(): void {
    this.descriptorsFreed = false;
    for (const tailed of this.registry.sources.values()) {
      for (const log of tailed.starved) {
        tailed.retry(log);
        this.turns.add(tailed);
      }
    }
  }
}

function isDeleted(generation: Generation): boolean {
  return generation.file?.status.deleted ?? false;
}

function totalLag(generations: readonly Generation[]): number {
  return generations.reduce((sum, generation) => sum + generation.lagBytes, 0);
}
