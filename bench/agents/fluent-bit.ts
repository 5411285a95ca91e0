import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ForwardAddress, KinesisAddress, S3Address } from '../destinations/destination.ts';
import { AgentProcess } from './agent-process.ts';
import type { Agent, Job, TailInput } from './agent.ts';

type Section = Record<string, string | number | undefined>;

const MULTILINE_PARSERS = { cri: 'cri', 'cri-o': 'cri', docker: 'docker', plain: undefined };

/**
 * Fluent Bit 5 at the cheapest settings found that still do Tailrace's job. Read buffers from 32 KiB to 1 MiB,
 * `threaded`, `static_batch_size` and `storage.max_chunks_up` moved its CPU by less than the noise between
 * runs. Two cheaper settings do less and are not used: a regex `parser` (about 3%) leaves long lines in pieces,
 * and `storage.type memory` (nothing in a backlog, 12% when steady) saves positions before their data.
 */
export function createFluentBit(binaryPath: string): Agent {
  return {
    name: 'Fluent Bit',
    start(job: Job): AgentProcess {
      const sections = { SERVICE: service(job), INPUT: inputOf(job), OUTPUT: outputOf(job) };
      const configPath = join(job.stateDirectory, 'fluent-bit.conf');
      writeFileSync(configPath, Object.entries(sections).map(formatSection).join('\n'));
      return new AgentProcess(binaryPath, ['-c', configPath], job.stateDirectory);
    },
    applicationLineOf: (shipped, input) =>
      input.type === 'tail' && input.format === 'docker' ? shipped.replace(/\n$/, '') : shipped,
  };
}

function service({ stateDirectory }: Job): Section {
  return {
    flush: 1,
    log_level: 'warn',
    'json.escape_unicode': 'off',
    'storage.path': join(stateDirectory, 'chunks'),
  };
}

function inputOf(job: Job): Section {
  const { input } = job;
  if (input.type === 'tail') return tailInput(input, job);
  return {
    name: 'forward',
    listen: input.host,
    port: input.port,
    // Room for every sender to connect at once.
    'net.backlog': 1024,
    // It still acknowledges before syncing, which Tailrace does not.
    'storage.type': 'filesystem',
  };
}

function outputOf(job: Job): Section {
  switch (job.destination.type) {
    case 's3':
      return s3Output(job.destination, job);
    case 'forward':
      return forwardOutput(job.destination);
    case 'kinesis':
      return kinesisOutput(job.destination);
  }
}

function tailInput(input: TailInput, { destination, stateDirectory }: Job): Section {
  return {
    name: 'tail',
    path: input.glob,
    tag: 'logs.*',
    // Kinesis has no key or tag to say where a line is from, so the record must.
    path_key: destination.type === 'kinesis' ? 'file' : undefined,
    read_from_head: 'on',
    'multiline.parser': MULTILINE_PARSERS[input.format],
    db: join(stateDirectory, 'positions.db'),
    // The cheapest position store, though it is less durable than Tailrace's.
    'db.locking': 'on',
    'db.sync': 'off',
    'storage.type': 'filesystem',
    buffer_chunk_size: '256k',
    buffer_max_size: '1M',
    // Otherwise it drops the log files from the page cache as it reads them.
    file_cache_advise: 'off',
    // Waking for every write costs five times as much as polling; for other files inotify is free.
    inotify_watcher: input.isWrittenLineByLine ? 'off' : 'on',
  };
}

function s3Output(
  destination: S3Address,
  { input, encoding, flushIntervalSeconds, stateDirectory }: Job,
): Section {
  return {
    name: 's3',
    match: '*',
    bucket: destination.bucket,
    region: destination.region,
    endpoint: destination.endpoint,
    s3_key_format: '/$TAG/%Y-%m-%d/%H/$UUID.gz',
    store_dir: join(stateDirectory, 's3'),
    compression: 'gzip',
    use_put_object: 'on',
    upload_timeout: `${flushIntervalSeconds}s`,
    // Against 50M: the same CPU and bytes, and a third less memory.
    total_file_size: '5M',
    workers: 0,
    preserve_data_ordering: 'off',
    // One time in each record, as in Tailrace's. Container records already carry the runtime's.
    json_date_key: input.type === 'tail' && input.format === 'plain' ? 'time' : 'false',
    json_date_format: 'iso8601',
    log_key: encoding === 'raw' ? 'log' : undefined,
  };
}

function forwardOutput({ host, port }: ForwardAddress): Section {
  return {
    name: 'forward',
    match: '*',
    host,
    port,
    compress: 'gzip',
    require_ack_response: 'on',
    workers: 0,
  };
}

function kinesisOutput({ host, port, caFile, stream, region, framing }: KinesisAddress): Section {
  return {
    name: 'kinesis_streams',
    match: '*',
    endpoint: host,
    port,
    'tls.ca_file': caFile,
    stream,
    region,
    workers: 0,
    // Its own way to put a gzip batch of lines in each record. By default it sends one plain line.
    ...(framing === 'gzip' && { simple_aggregation: 'on', compression: 'gzip' }),
  };
}

function formatSection([title, section]: [string, Section]): string {
  const settings = Object.entries(section).filter(([, value]) => value !== undefined);
  return `[${title}]\n${settings.map(([name, value]) => `    ${name} ${value}\n`).join('')}`;
}
