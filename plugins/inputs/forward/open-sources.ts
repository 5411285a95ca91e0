import { identityKey, type InputContext, type Source, type SourceIdentity } from 'tailrace/plugin';
import { Rejection } from './rejection.ts';

const IDLE_MS = 300_000;

interface OpenSource {
  readonly source: Source;
  readonly opener: object;
  usedAtMs: number;
}

/** The sources that senders have used lately. Their number is bounded, since a sender chooses its tags. */
export class OpenSources {
  private readonly context: InputContext;
  private readonly maxSources: number;
  /** Least recently used first. */
  private readonly open = new Map<string, OpenSource>();
  private readonly keysByOpener = new Map<object, Set<string>>();

  constructor(context: InputContext, maxSources: number) {
    this.context = context;
    this.maxSources = maxSources;
  }

  get(identity: SourceIdentity, sender: object): Source {
    const key = identityKey(identity);
    const entry = this.open.get(key) ?? this.add(key, identity, sender);
    entry.usedAtMs = performance.now();
    this.open.delete(key);
    this.open.set(key, entry);
    return entry.source;
  }

  isPaused(tag: string): boolean {
    return this.open.get(identityKey({ kind: 'tag', tag }))?.source.paused ?? false;
  }

  closeIdle(): void {
    const idleBeforeMs = performance.now() - IDLE_MS;
    for (const [key, { usedAtMs }] of this.open) {
      if (usedAtMs > idleBeforeMs) return;
      this.close(key);
    }
  }

  private add(key: string, identity: SourceIdentity, opener: object): OpenSource {
    if (this.open.size >= this.maxSources) this.makeRoomFor(opener);
    this.keysByOpener.set(opener, (this.keysByOpener.get(opener) ?? new Set<string>()).add(key));
    return { source: this.context.openSource(identity), opener, usedAtMs: 0 };
  }

  /** The sender with the most gives one up, which only flushes it early; it is itself refused more. */
  private makeRoomFor(opener: object): void {
    const most = [...this.keysByOpener.values()].reduce((a, b) => (b.size > a.size ? b : a));
    if (most.size <= (this.keysByOpener.get(opener)?.size ?? 0)) {
      throw new Rejection('too_many_tags', `${this.maxSources} other tags are in use; see max_tags`);
    }
    this.close(most.values().next().value!);
  }

  private close(key: string): void {
    const { source, opener } = this.open.get(key)!;
    const keys = this.keysByOpener.get(opener)!;
    this.open.delete(key);
    keys.delete(key);
    if (keys.size === 0) this.keysByOpener.delete(opener);
    source.close();
  }
}
