import type { Logger } from 'pino';

const REPEAT_AFTER_MS = 60_000;
const MAX_TOPICS = 1000;

/** The agent's own log. Problems repeat at most once a minute per topic, so an outage is no flood. */
export class Log {
  private readonly logger: Logger;
  private readonly topics = new Map<string, { loggedAtMs: number; suppressed: number }>();

  constructor(logger: Logger) {
    this.logger = logger;
  }

  child(fields: Record<string, string>): Log {
    return new Log(this.logger.child(fields));
  }

  debug(message: string): void {
    this.logger.debug(message);
  }

  info(message: string): void {
    this.logger.info(message);
  }

  warn(message: string, topic = message): void {
    this.limited('warn', message, topic);
  }

  error(message: string, topic = message): void {
    this.limited('error', message, topic);
  }

  private limited(level: 'warn' | 'error', message: string, topic: string): void {
    const nowMs = performance.now();
    const last = this.topics.get(topic);
    if (last && nowMs - last.loggedAtMs < REPEAT_AFTER_MS) {
      last.suppressed++;
      return;
    }
    this.topics.delete(topic);
    this.topics.set(topic, { loggedAtMs: nowMs, suppressed: 0 });
    if (this.topics.size > MAX_TOPICS) this.topics.delete(this.topics.keys().next().value!);
    this.logger[level](last?.suppressed ? { repeats: last.suppressed } : {}, message);
  }
}
