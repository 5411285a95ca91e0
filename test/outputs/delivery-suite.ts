import { join } from 'node:path';
import type { OutputPlugin } from 'tailrace/plugin';
import { describe, expect, test } from 'vitest';
import { startAgent } from '../support/in-process-agent.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { scratch } from '../support/scratch.ts';
import { createLineGenerator } from '../support/workload.ts';

export interface Received {
  /** The pod that the destination attributes the line to. */
  pod: string;
  log: string;
}

/** What a test of an output provides: a fresh destination, and ways to read it and to break it. */
export interface TestDestination {
  /** The output's entry in a configuration. */
  output: Record<string, unknown>;
  /** For an output that is not among the built-in ones. */
  plugin?: OutputPlugin;
  received(): Received[] | Promise<Received[]>;
  /** While failing, it must store nothing. */
  setFailing(failing: boolean): void | Promise<void>;
  /** While silent, it takes requests and never answers. Left out where that cannot happen. */
  setSilent?(silent: boolean): void | Promise<void>;
}

const AWKWARD_LINES = [
  '',
  ' ',
  'naïve 日本語 🚚',
  'quote " backslash \\ tab \t',
  '\u001b[31mred\u0000',
  '{"a":1}',
  'x'.repeat(200_000),
];

function byPodAndLog(records: Received[]) {
  return records.map(({ pod, log }) => `${pod} ${log}`).sort();
}

/** The behaviour that every output shares. A new output passes it before anything else is tested. */
export function deliverySuite(
  name: string,
  createDestination: () => TestDestination | Promise<TestDestination>,
) {
  async function setUp(options = {}) {
    const destination = await createDestination();
    const root = scratch();
    const written: Received[] = [];
    const lineOf = createLineGenerator({ seed: 1, alphabet: 'unicode' });
    const write = (pod: string, lines: string[]) => {
      const writer = new ContainerLogWriter({
        root: join(root, 'pods'),
        namespace: 'shop',
        pod,
        uid: 'u1',
        container: 'app',
      });
      for (const log of lines) writer.writeLine(log);
      writer.close();
      written.push(...lines.map((log) => ({ pod, log })));
    };
    const writeNumbered = (pod: string, count: number) =>
      write(
        pod,
        Array.from({ length: count }, (_, index) => lineOf(written.length + index)),
      );
    const start = (once = false, overrides = {}) =>
      startAgent({
        once,
        plugins: { outputs: destination.plugin ? [destination.plugin] : [] },
        config: {
          data_dir: join(root, 'data'),
          inputs: [{ type: 'tail', paths: [join(root, 'pods/*/*/*.log')], poll_interval: '20ms' }],
          outputs: [
            {
              flush_interval: '50ms',
              retry: { min_backoff: '10ms', max_backoff: '50ms' },
              ...options,
              ...overrides,
              ...destination.output,
            },
          ],
        },
      });
    const expectEachLineOnce = async () =>
      expect(byPodAndLog(await destination.received())).toEqual(byPodAndLog(written));
    const untilDelivered = (agent: ReturnType<typeof start>, count = written.length) =>
      expect.poll(() => agent.counters.total('records_delivered')).toBe(count);
    const untilRetrying = (agent: ReturnType<typeof start>) =>
      expect.poll(() => agent.counters.total('retries')).toBeGreaterThan(1);
    return { destination, write, writeNumbered, start, expectEachLineOnce, untilDelivered, untilRetrying };
  }

  describe(`${name} delivery`, () => {
    test('every line arrives whole, once, under its own source', async () => {
      const { write, writeNumbered, start, expectEachLineOnce } = await setUp();
      write('awkward', AWKWARD_LINES);
      for (let pod = 0; pod < 12; pod++) writeNumbered(`pod-${pod}`, 50);
      expect(await start(true).finished).toBe(true);
      await expectEachLineOnce();
    });

    test('a backlog of many chunks arrives', async () => {
      const { writeNumbered, start, expectEachLineOnce } = await setUp({
        buffer: { max_chunk_size: '32KiB' },
      });
      writeNumbered('busy', 12_000);
      const agent = start(true);
      expect(await agent.finished).toBe(true);
      expect(agent.counters.total('chunks_delivered')).toBeGreaterThan(5);
      await expectEachLineOnce();
    });

    test('lines arrive as they are written, without a shutdown', async () => {
      const { writeNumbered, start, expectEachLineOnce, untilDelivered } = await setUp();
      writeNumbered('live', 10);
      const agent = start();
      await untilDelivered(agent);
      writeNumbered('live', 10);
      await untilDelivered(agent);
      await expectEachLineOnce();
    });

    test.each(['filesystem', 'memory'])('a %s buffer waits out an outage', async (type) => {
      const { destination, writeNumbered, start, expectEachLineOnce, untilDelivered, untilRetrying } =
        await setUp({ buffer: { type } });
      await destination.setFailing(true);
      writeNumbered('a', 100);
      writeNumbered('b', 100);
      const agent = start();
      await untilRetrying(agent);
      expect(agent.counters.total('records_delivered')).toBe(0);
      await destination.setFailing(false);
      await untilDelivered(agent);
      await expectEachLineOnce();
    });

    test.each(['filesystem', 'memory'])(
      'what a %s buffer could not deliver ships after a restart',
      async (type) => {
        const { destination, writeNumbered, start, expectEachLineOnce, untilRetrying } = await setUp({
          buffer: { type },
        });
        await destination.setFailing(true);
        writeNumbered('a', 100);
        const first = start();
        await untilRetrying(first);
        expect(await first.stop(20)).toBe(false);
        await destination.setFailing(false);
        expect(await start(true).finished).toBe(true);
        await expectEachLineOnce();
      },
    );

    test('a destination that never answers is given up on and tried again', async ({ skip }) => {
      const { destination, writeNumbered, start, expectEachLineOnce, untilRetrying } = await setUp();
      if (!destination.setSilent) return skip();
      await destination.setSilent(true);
      writeNumbered('a', 100);
      const impatient = start(false, { timeout: '100ms' });
      await untilRetrying(impatient);
      expect(impatient.counters.total('records_delivered')).toBe(0);
      await impatient.stop(0);
      await destination.setSilent(false);
      expect(await start(true).finished).toBe(true);
      await expectEachLineOnce();
    });
  });
}
