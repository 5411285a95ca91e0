import { RecordBatch } from 'tailrace/plugin';
import { expect, test } from 'vitest';
import { simulate } from './support/simulation.ts';

test('a cursor that is forgotten and reopened while one output catches up keeps the other ahead', async () => {
  const sim = await simulate([{}, { buffer: { type: 'memory' } }]);
  sim.buckets[1]!.fail();
  sim.input.append('app', 10);
  await sim.pass(15_000);
  sim.crash();
  sim.input.logs.clear();
  await sim.start();
  sim.input.append('other', 0);
  const { source } = sim.input.logs.get('other')!.reader!;
  const cursor = source.openCursor('app')!;
  expect(cursor.saved).toEqual([undefined, { progress: 10 }]);
  expect(source.openCursor('app')).toBeUndefined();
  const batch = new RecordBatch(64);
  batch.push(0, 0, 0, 0, 0, 0);
  cursor.write(batch, { progress: 1 });
  cursor.forget();
  expect(source.openCursor('app')!.saved).toEqual([{ progress: 1 }, { progress: 10 }]);
});

test.each(['filesystem', 'memory'])(
  'a forgotten cursor leaves no position behind with a %s buffer',
  async (type) => {
    const sim = await simulate([{ buffer: { type } }, {}]);
    sim.input.append('app', 10);
    const { source, cursor } = sim.input.logs.get('app')!.reader!;
    cursor.forget();
    source.close();
    await sim.drain();
    for (const bucket of sim.buckets) expect(bucket.lines()).toEqual(sim.input.written());
    sim.crash();
    await sim.start();
    expect(sim.input.logs.get('app')!.reader!.cursor.saved).toEqual([undefined]);
  },
);
