import { startForwardDestination } from '../destinations/forward.ts';
import { startKinesisDestination } from '../destinations/kinesis.ts';
import { startS3Destination } from '../destinations/s3.ts';
import {
  AGGREGATOR_RSS,
  FOUR_TIMES_THE_THROUGHPUT,
  HALF_THE_CPU,
  NO_MORE_BYTES,
  PROMPT_DELIVERY,
  QUIET_WHEN_IDLE,
  SMALL_RSS,
  THREE_TIMES_THE_THROUGHPUT,
} from '../floors.ts';
import { aggregator } from './aggregator.ts';
import { backlog } from './backlog.ts';
import { churn } from './churn.ts';
import { idle } from './idle.ts';
import { outage } from './outage.ts';
import type { Scenario } from './scenario.ts';
import { steady } from './steady.ts';

const MAIN_BACKLOG = { lineCount: 3_000_000, containerCount: 50 };
const JSON_BACKLOG_FLOORS = [FOUR_TIMES_THE_THROUGHPUT, NO_MORE_BYTES];

const TAIL_TO_S3: Omit<Scenario, 'startDestination'>[] = [
  {
    name: 'backlog-json',
    description: '3M JSON lines of 211 B in 50 CRI files, shipped as json',
    work: backlog(MAIN_BACKLOG),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'backlog-raw',
    description: 'backlog-json, shipped as raw',
    work: backlog({ ...MAIN_BACKLOG, encoding: 'raw' }),
    floors: [FOUR_TIMES_THE_THROUGHPUT],
  },
  {
    name: 'short-text',
    description: 'backlog-json with text lines of 80 B',
    work: backlog({ ...MAIN_BACKLOG, style: 'text', lengthBytes: 80 }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'long-lines',
    description: 'backlog-json with 200,000 lines of 4 KiB',
    work: backlog({ ...MAIN_BACKLOG, lineCount: 200_000, lengthBytes: 4096 }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'docker',
    description: "backlog-json in Docker's json-file format",
    work: backlog({ ...MAIN_BACKLOG, format: 'docker' }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'plain',
    description: 'backlog-json in plain files',
    work: backlog({ ...MAIN_BACKLOG, format: 'plain' }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'containers-1',
    description: 'backlog-json in one file',
    work: backlog({ ...MAIN_BACKLOG, containerCount: 1 }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'containers-200',
    description: 'backlog-json in 200 files',
    work: backlog({ ...MAIN_BACKLOG, containerCount: 200 }),
    floors: [...JSON_BACKLOG_FLOORS, SMALL_RSS],
  },
  {
    name: 'containers-1000',
    description: 'backlog-json in 1,000 files',
    work: backlog({ ...MAIN_BACKLOG, containerCount: 1000 }),
    floors: JSON_BACKLOG_FLOORS,
  },
  {
    name: 'small',
    description: '10,000 lines in 5 files, where start-up is most of the cost',
    work: backlog({ lineCount: 10_000, containerCount: 5 }),
    floors: [],
  },
  {
    name: 'steady',
    description: '10,000 lines/s over 50 containers for 60 s, one write per line',
    work: steady({ linesPerSecond: 10_000, containerCount: 50, durationSeconds: 60 }),
    floors: [HALF_THE_CPU, PROMPT_DELIVERY],
  },
  {
    name: 'idle',
    description: '200 quiet files for 60 s',
    work: idle({ containerCount: 200, durationSeconds: 60 }),
    floors: [QUIET_WHEN_IDLE, SMALL_RSS],
  },
  {
    name: 'containers-2000',
    description: 'backlog-json in 2,000 files',
    work: backlog({ ...MAIN_BACKLOG, containerCount: 2000 }),
    floors: [],
    isScaleTest: true,
  },
  {
    name: 'backlog-5gib',
    description: 'containers-200 with seven times the lines: 5 GiB of files',
    work: backlog({ lineCount: 21_000_000, containerCount: 200 }),
    floors: [SMALL_RSS],
    isScaleTest: true,
  },
  {
    name: 'pod-churn',
    description: '10,000 pods come and go, 25 a second',
    work: churn({ podCount: 10_000, podsPerSecond: 25 }),
    floors: [],
    isScaleTest: true,
  },
  {
    name: 'outage',
    description: '10,000 lines/s over 200 containers while S3 is down for 5 minutes',
    work: outage({ linesPerSecond: 10_000, containerCount: 200, durationSeconds: 300 }),
    floors: [SMALL_RSS],
    isScaleTest: true,
  },
];

export const SCENARIOS: Scenario[] = [
  ...TAIL_TO_S3.map((scenario) => ({ ...scenario, startDestination: startS3Destination })),
  {
    name: 'forward',
    description: 'backlog-json, sent over the forward protocol with gzip and acks',
    work: backlog(MAIN_BACKLOG),
    startDestination: startForwardDestination,
    floors: [FOUR_TIMES_THE_THROUGHPUT],
  },
  {
    name: 'kinesis',
    description: 'backlog-json, sent to Kinesis over TLS with a gzip batch in each record',
    work: backlog(MAIN_BACKLOG),
    startDestination: () => startKinesisDestination('gzip'),
    floors: [FOUR_TIMES_THE_THROUGHPUT],
  },
  {
    name: 'kinesis-line',
    description: 'kinesis with 1M lines, and one plain line in each record',
    work: backlog({ ...MAIN_BACKLOG, lineCount: 1_000_000 }),
    startDestination: () => startKinesisDestination('line'),
    floors: [FOUR_TIMES_THE_THROUGHPUT],
  },
  {
    name: 'kinesis-steady',
    description: 'kinesis at 30,000 lines/s for 60 s, where batches are smaller than in a backlog',
    work: steady({ linesPerSecond: 30_000, containerCount: 50, durationSeconds: 60 }),
    startDestination: () => startKinesisDestination('gzip'),
    floors: [],
  },
  {
    name: 'aggregator',
    description: '50 senders forward 3M lines in gzip messages of 1,000 with acks, shipped to S3',
    work: aggregator({ lineCount: 3_000_000, senderCount: 50 }),
    startDestination: startS3Destination,
    floors: [THREE_TIMES_THE_THROUGHPUT],
  },
  {
    name: 'aggregator-500',
    description: 'aggregator with 500 senders',
    work: aggregator({ lineCount: 3_000_000, senderCount: 500 }),
    startDestination: startS3Destination,
    floors: [THREE_TIMES_THE_THROUGHPUT, AGGREGATOR_RSS],
  },
];
