import fc from 'fast-check';
import { RequestPacker, type EntryFailure, type PackedEntry, type PackerLimits } from 'tailrace/plugin';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { AcceptedRecords, PartlyDeliveredChunks } from '../../src/delivery/accepted-records.ts';
import { Random } from '../support/random.ts';

interface Entry extends PackedEntry {
  name: string;
}

const BUSY: EntryFailure = { reason: 'busy', permanent: false };
const INVALID: EntryFailure = { reason: 'invalid', permanent: true };
const LIMITS: PackerLimits = {
  requestEntries: 4,
  requestBytes: 100,
  entryBytes: 50,
  requestsInFlight: 2,
  openEntriesPerChunk: 100,
  lingerMs: 10,
  resendBackoffMs: 100,
};

beforeEach(() => void vi.useFakeTimers());
afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

function entriesOf(chunkId: string, sizes: number[]): Entry[] {
  return sizes.map((bytes, index) => ({ name: `${chunkId}${index}`, firstRecord: index, records: 1, bytes }));
}

/** A packer whose requests the test answers. */
function setUp(limits: Partial<PackerLimits> = {}) {
  const requests: {
    names: string;
    signal: AbortSignal;
    answer: (failures?: (EntryFailure | undefined)[]) => void;
    fail: (error: Error) => void;
  }[] = [];
  const packer = new RequestPacker<Entry>(
    { ...LIMITS, ...limits },
    (entries, signal) =>
      new Promise((resolve, fail) => {
        const names = entries.map(({ name }) => name).join(' ');
        requests.push({ names, signal, answer: (failures = []) => resolve(failures), fail });
      }),
  );
  const write = (chunkId: string, entries: number | Iterable<Entry>) => {
    const controller = new AbortController();
    const all = typeof entries === 'number' ? entriesOf(chunkId, Array(entries).fill(1)) : entries;
    const call = { outcome: 'pending' as unknown, abort: () => controller.abort(new Error('deadline')) };
    packer.write(chunkId, all, controller.signal).then(
      (refusal) => (call.outcome = refusal ?? 'delivered'),
      (error: Error) => (call.outcome = error.message),
    );
    return call;
  };
  /** Lets every wait pass, and returns all requests so far. */
  const sent = async () => {
    await vi.runAllTimersAsync();
    return requests.map(({ names }) => names);
  };
  return { requests, write, sent };
}

test('a full request leaves at once, and the remainder waits for other chunks', async () => {
  const { requests, write, sent } = setUp();
  write('a', 5);
  expect(requests).toHaveLength(1);
  write('b', 2);
  expect(await sent()).toEqual(['a0 a1 a2 a3', 'a4 b0 b1']);
});

test('a long chunk takes turns with a short one', async () => {
  const { requests, write, sent } = setUp({ requestsInFlight: 1 });
  write('a', 100);
  write('b', 1);
  requests[0]!.answer();
  await sent();
  requests[1]!.answer();
  expect((await sent())[2]).toContain('b0');
});

test('only refused entries are sent again, and only their chunk waits for them', async () => {
  const { requests, write, sent } = setUp();
  const [a, b] = [write('a', 2), write('b', 2)];
  requests[0]!.answer([undefined, BUSY]);
  expect(await sent()).toEqual(['a0 a1 b0 b1', 'a1']);
  expect([a.outcome, b.outcome]).toEqual(['pending', 'delivered']);
  requests[1]!.answer();
  await sent();
  expect(a.outcome).toBe('delivered');
});

test('waits double, and an entry that keeps being refused fails its chunk with the reason', async () => {
  vi.spyOn(Math, 'random').mockReturnValue(0.5);
  const { requests, write, sent } = setUp({ requestEntries: 1 });
  const a = write('a', 1);
  const waitsMs: number[] = [];
  while (a.outcome === 'pending') {
    const startMs = Date.now();
    requests.at(-1)!.answer([BUSY]);
    await sent();
    waitsMs.push(Date.now() - startMs);
  }
  expect([waitsMs, a.outcome]).toEqual([[50, 100, 200, 400, 0], 'busy']);
});

test('oversized and invalid entries are reported by their records', async () => {
  const { requests, write, sent } = setUp();
  const a = write('a', [...entriesOf('a', [1, 51]), { name: 'pair', firstRecord: 2, records: 2, bytes: 1 }]);
  expect(await sent()).toEqual(['a0 pair']);
  requests[0]!.answer([undefined, INVALID]);
  await sent();
  expect(a.outcome).toEqual({ records: [1, 2, 3], reason: 'a record takes 51 bytes, and the limit is 50' });
});

test('a failed chunk waits for its other requests, and its retry skips what they delivered', async () => {
  const { requests, write, sent } = setUp();
  const a = write('a', 9);
  requests[0]!.fail(new Error('reset'));
  await sent();
  expect(a.outcome).toBe('pending');
  requests[1]!.answer();
  await sent();
  expect(a.outcome).toBe('reset');
  write('a', 9);
  expect((await sent()).slice(2)).toEqual(['a0 a1 a2 a3', 'a8']);
});

test('a shared request outlives one deadline, and its answer still counts for that chunk', async () => {
  const { requests, write, sent } = setUp();
  const [a, b] = [write('a', 2), write('b', 2)];
  a.abort();
  expect(requests[0]!.signal.aborted).toBe(false);
  requests[0]!.answer([undefined, BUSY]);
  expect(await sent()).toHaveLength(1);
  expect([a.outcome, b.outcome]).toEqual(['deadline', 'delivered']);
  write('a', 2);
  expect((await sent())[1]).toBe('a1');
});

test('an abort ends reading, sending and the requests that nobody else waits for', async () => {
  const { requests, write, sent } = setUp({ requestsInFlight: 1 });
  const entries = entriesOf('a', Array(20).fill(1)).values();
  write('a', entries).abort();
  write('b', 1).abort();
  write('c', 1);
  expect(await sent()).toEqual(['a0 a1 a2 a3', 'c0']);
  expect(requests[0]!.signal.aborted).toBe(true);
  expect([...entries]).toHaveLength(16);
});

test('an error in reading entries fails that chunk alone', async () => {
  const { write, sent } = setUp();
  function* damaged() {
    yield* entriesOf('a', [1]);
    throw new Error('damaged');
  }
  write('b', 1);
  const a = write('a', damaged());
  expect([await sent(), a.outcome]).toEqual([['b0'], 'damaged']);
});

test('through refusals and failed requests, limits hold and each entry is stored once or reported', async () => {
  const upTo = (max: number) => fc.integer({ min: 1, max });
  const anyLimits = fc.record({
    requestEntries: upTo(8),
    requestBytes: fc.integer({ min: 50, max: 200 }),
    requestsInFlight: upTo(4),
    openEntriesPerChunk: upTo(10),
  });
  const anyChunks = fc.array(fc.array(upTo(55), { maxLength: 30, size: 'max' }), { maxLength: 6 });
  const property = fc.asyncProperty(anyLimits, anyChunks, fc.nat(), async (limits, sizes, seed) => {
    const random = new Random(seed);
    vi.spyOn(Math, 'random').mockImplementation(() => random.between(0, 1));
    const stored: Entry[] = [];
    const loads: { entries: number; bytes: number; inFlight: number }[] = [];
    let inFlight = 0;
    const packer = new RequestPacker<Entry>({ ...LIMITS, ...limits }, async (entries) => {
      const bytes = entries.reduce((sum, entry) => sum + entry.bytes, 0);
      loads.push({ entries: entries.length, bytes, inFlight: ++inFlight });
      await new Promise((resolve) => setTimeout(resolve, random.below(30)));
      inFlight--;
      if (random.below(8) === 0) throw new Error('reset');
      return entries.map((entry) => {
        if (entry.bytes === 13) return INVALID;
        return random.below(3) === 0 ? BUSY : void stored.push(entry);
      });
    });
    const chunks = sizes.map((chunkSizes, index) => entriesOf(`${index}-`, chunkSizes));
    const deliver = (entries: Entry[], index: number): ReturnType<typeof packer.write> =>
      packer.write(String(index), entries, new AbortController().signal).catch(() => deliver(entries, index));
    const [refusals] = await Promise.all([Promise.all(chunks.map(deliver)), vi.runAllTimersAsync()]);

    for (const load of loads) {
      expect(load.entries).toBeGreaterThan(0);
      expect(load.entries).toBeLessThanOrEqual(limits.requestEntries);
      expect(load.bytes).toBeLessThanOrEqual(limits.requestBytes);
      expect(load.inFlight).toBeLessThanOrEqual(limits.requestsInFlight);
    }
    const hopeless = ({ bytes }: Entry) => bytes === 13 || bytes > LIMITS.entryBytes;
    chunks.forEach((entries, index) => {
      const arrived = stored.filter((entry) => entries.includes(entry));
      if (limits.openEntriesPerChunk > 1) arrived.sort((a, b) => a.firstRecord - b.firstRecord);
      expect(arrived).toEqual(entries.filter((entry) => !hopeless(entry)));
      expect((refusals[index]?.records ?? []).toSorted((a, b) => a - b)).toEqual(
        entries.filter(hopeless).map(({ firstRecord }) => firstRecord),
      );
    });
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test('accepted ranges cover exactly the records that were added', () => {
  const anyRanges = fc.array(fc.tuple(fc.nat(30), fc.integer({ min: 1, max: 6 })), { maxLength: 12 });
  const recordsOf = ([first, count]: [number, number]) =>
    Array.from({ length: count }, (_, at) => first + at);
  const property = fc.property(anyRanges, anyRanges, (added, asked) => {
    const accepted = new AcceptedRecords();
    for (const range of added) accepted.add(...range);
    const records = new Set(added.flatMap(recordsOf));
    expect(asked.map((range) => accepted.covers(...range))).toEqual(
      asked.map((range) => recordsOf(range).every((record) => records.has(record))),
    );
    expect(accepted.ranges).toBe([...records].filter((record) => !records.has(record - 1)).length);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('the oldest partly delivered chunks are forgotten when there are too many', () => {
  const chunks = new PartlyDeliveredChunks();
  for (let index = 0; index < 20_000; index++) chunks.remember(String(index), new AcceptedRecords());
  expect(chunks.take('0')).toBeUndefined();
  expect(chunks.take('10000')).toBeDefined();
});
