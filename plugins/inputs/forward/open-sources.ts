import type { InputContext, Source, SourceIdentity } from 'tailrace/plugin';
import { Rejection } from './rejection.ts';

const IDLE_MS = 300_000;

/** The sources that senders have used lately. Their number is bounded, since a sender chooses its tags. */
export class OpenSources {
  private readonly context: InputContext;
  private readonly maxSources: number;
  /** Least recently used first. */
  private readonly open = new Map<string, { source: Source; usedAtMs: number }>();

  constructor(context: InputContext, maxSources: number) {
    this.context = context;
    this.maxSources = maxSources;
  }

  get(identity: SourceIdentity): Source {
    const key = JSON.stringify(identity);
    const known = this.open.get(key)?.source;
    if (!known && this.open.size >= this.maxSources) {
      throw new Rejection('too_many_tags', `${this.maxSources} other tags are in use; see max_tags`);
    }
    const source = known ?? this.context.openSource(identity);
    this.open.delete(key);
    this.open.set(key, { source, usedAtMs: performance.now() });
    return source;
  }

  closeIdle(): void {
    const idleBeforeMs = performance.now() - IDLE_MS;
    for (const [key, { source, usedAtMs }] of this.open) {
      if (usedAtMs > idleBeforeMs) return;
      this.open.delete(key);
      source.close();
    }
  }
}
