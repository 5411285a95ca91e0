import { execFile, spawnSync } from 'node:child_process';
import { promisify } from 'node:util';
import { describe, test } from 'vitest';
import { LOOPBACK_HOST } from '../support/loopback.ts';
import {
  inWholeSeconds,
  joinTime,
  sampleEvents,
  splitTime,
  WIDE_INTEGERS,
  type LogEvent,
} from './records.ts';
import { startTailraceReceiver } from './tailrace.ts';

/** The one that sees Debian's python3-fluent-logger. */
const PYTHON = '/usr/bin/python3';
const hasLogger = spawnSync(PYTHON, ['-c', 'import fluent.sender']).status === 0;

const SCRIPT = `
import json, sys
from fluent.sender import FluentSender

def revive(fields):
    return int(fields['bigint']) if 'bigint' in fields else fields

events = json.load(sys.stdin.buffer, object_hook=revive)
sender = FluentSender(events[0]['tag'], sys.argv[1], int(sys.argv[2]), timeout=60, nanosecond_precision=True)
for event in events:
    assert sender.emit_with_time(None, event['time'], event['record']), sender.last_error
sender.close()
`;

/** The library sends whole seconds as an integer, and any other time as an EventTime. */
async function expectReceived(events: LogEvent[]) {
  const receiver = await startTailraceReceiver();
  const inSeconds = events.map((event) => {
    const { seconds, nanoseconds } = splitTime(event.time);
    return { ...event, time: seconds + nanoseconds / 1e9 };
  });
  const python = promisify(execFile)(PYTHON, ['-c', SCRIPT, LOOPBACK_HOST, String(receiver.port)]);
  python.child.stdin!.end(
    JSON.stringify(inSeconds, (_, value) => (typeof value === 'bigint' ? { bigint: String(value) } : value)),
  );
  await python;
  await receiver.expectExactly(events);
}

describe.skipIf(!hasLogger && !process.env.CI)('python3-fluent-logger', () => {
  test('with integer times', () => expectReceived(inWholeSeconds(sampleEvents())));

  // It takes the time as a float, which holds 1/512 of a second exactly.
  test('with nanoseconds', () =>
    expectReceived(
      sampleEvents().map((event) => ({
        ...event,
        time: joinTime(splitTime(event.time).seconds, '001953125'),
      })),
    ));

  test('with 64-bit integers', () => expectReceived(inWholeSeconds([WIDE_INTEGERS])));
});
