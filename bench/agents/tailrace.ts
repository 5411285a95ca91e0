import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { stringify } from 'yaml';
import { AgentProcess } from './agent-process.ts';
import type { Agent, Job } from './agent.ts';

const BUNDLE_PATH = fileURLToPath(new URL('../../dist/tailrace.js', import.meta.url));

/** The built binary, with default settings for everything that the job does not name. */
export const tailrace: Agent = {
  name: 'Tailrace',
  start(job: Job): AgentProcess {
    const config = {
      data_dir: dataDirectoryOf(job),
      inputs: [inputOf(job)],
      outputs: [outputOf(job)],
    };
    const configPath = join(job.stateDirectory, 'tailrace.yaml');
    writeFileSync(configPath, stringify(config));
    const env = job.destination.type === 'kinesis' ? { NODE_EXTRA_CA_CERTS: job.destination.caFile } : {};
    return new AgentProcess(
      process.execPath,
      [BUNDLE_PATH, 'run', '-c', configPath],
      job.stateDirectory,
      env,
    );
  },
};

function inputOf({ input }: Job): object {
  return input.type === 'tail'
    ? { type: 'tail', paths: [input.glob] }
    : { type: 'forward', listen: `${input.host}:${input.port}` };
}

function outputOf({ destination, encoding, flushIntervalSeconds }: Job): object {
  switch (destination.type) {
    case 's3':
      return { ...destination, format: encoding, flush_interval: `${flushIntervalSeconds}s` };
    case 'forward':
      return { type: 'forward', servers: [`${destination.host}:${destination.port}`] };
    case 'kinesis': {
      const { host, port, stream, region, framing } = destination;
      return { type: 'kinesis', endpoint: `https://${host}:${port}`, stream, region, framing };
    }
  }
}

export function dataDirectoryOf(job: Job): string {
  return join(job.stateDirectory, 'data');
}
