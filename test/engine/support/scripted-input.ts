import { defineInput, RecordBatch, type Cursor, type InputContext, type Source } from 'tailrace/plugin';
import { Random } from '../../support/random.ts';

const BATCH_BYTES = 32 * 1024;

interface ScriptedLog {
  lines: { text: string; hour: number }[];
  reader?: { source: Source; cursor: Cursor; next: number };
}

/** Logs that outlive agents, like files, and an input that resumes in them. A position counts lines. */
export class ScriptedInput {
  readonly logs = new Map<string, ScriptedLog>();
  private readonly batch = new RecordBatch(2 * BATCH_BYTES);
  private readonly random = new Random(1);
  private context: InputContext | undefined;

  readonly plugin = defineInput({
    type: 'scripted',
    description: 'Reads what a test appends.',
    options: {},
    create: (_options, context) => {
      let finish = () => {};
      return {
        run: () => {
          this.context = context;
          this.read();
          return new Promise<void>((resolve) => (finish = resolve));
        },
        resume: () => this.read(),
        stop: () => {
          this.detach();
          finish();
        },
        status: () => ({ lagBytes: 0, heldBytes: 0, problems: [] }),
      };
    },
  });

  append(tag: string, count = 1, paddingBytes = 8, hour = 0) {
    const log = this.logs.get(tag) ?? { lines: [] };
    this.logs.set(tag, log);
    for (let added = 0; added < count; added++) {
      log.lines.push({ text: `${tag} ${log.lines.length} ${this.random.hex(paddingBytes)}`, hour });
    }
    this.read();
  }

  written(tag?: string) {
    return [...this.logs]
      .filter(([name]) => tag === undefined || name === tag)
      .flatMap(([, { lines }]) => lines.map(({ text }) => text));
  }

  unread(tag: string) {
    const { lines, reader } = this.logs.get(tag)!;
    return lines.length - (reader?.next ?? 0);
  }

  detach() {
    this.context = undefined;
    for (const log of this.logs.values()) log.reader = undefined;
  }

  private read() {
    if (!this.context) return;
    for (const [tag, log] of this.logs) {
      if (!log.reader) {
        const source = this.context.openSource({ kind: 'file', tag, host: 'node', path: `/${tag}` });
        const cursor = source.openCursor(tag)!;
        log.reader = { source, cursor, next: cursor.saved[0]?.progress ?? 0 };
      }
      const { reader, lines } = log;
      const { batch } = this;
      while (reader.next < lines.length && !reader.source.paused) {
        const end = reader.cursor.saved.find((saved) => saved && saved.progress > reader.next)?.progress;
        batch.clear();
        while (reader.next < (end ?? lines.length) && batch.length < BATCH_BYTES) {
          const { text, hour } = lines[reader.next++]!;
          batch.reserve(text.length);
          const start = batch.length;
          batch.length += batch.bytes.write(text, start);
          batch.push(0, 0, hour, start, batch.length, 0);
        }
        reader.cursor.write(batch, { progress: reader.next });
      }
    }
  }
}
