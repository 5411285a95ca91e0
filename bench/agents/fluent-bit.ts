import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AgentProcess } from './agent-process.ts';
import type { Agent, Job } from './agent.ts';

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
      const sections = { SERVICE: service(job), INPUT: tailInput(job), OUTPUT: s3Output(job) };
      const configPath = join(job.stateDirectory, 'fluent-bit.conf');
      writeFileSync(configPath, Object.entries(sections).map(formatSection).join('\n'));
      return new AgentProcess(binaryPath, ['-c', configPath], job.stateDirectory);
    },
    applicationLineOf: (shipped, format) => (format === 'docker' ? shipped.replace(/\n$/, '') : shipped),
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

function tailInput({ input, stateDirectory }: Job): Section {
  return {
    name: 'tail',
    path: input.glob,
    tag: 'logs.*',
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

function s3Output({ input, destination, encoding, flushIntervalSeconds, stateDirectory }: Job): Section {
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
    json_date_key: input.format === 'plain' ? 'time' : 'false',
    json_date_format: 'iso8601',
    log_key: encoding === 'raw' ? 'log' : undefined,
  };
}

function formatSection([title, section]: [string, Section]): string {
  const settings = Object.entries(section).filter(([, value]) => value !== undefined);
  return `[${title}]\n${settings.map(([name, value]) => `    ${name} ${value}\n`).join('')}`;
}
