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
      inputs: [{ type: 'tail', paths: [job.input.glob] }],
      outputs: [{ ...job.destination, format: job.encoding, flush_interval: `${job.flushIntervalSeconds}s` }],
    };
    const configPath = join(job.stateDirectory, 'tailrace.yaml');
    writeFileSync(configPath, stringify(config));
    return new AgentProcess(process.execPath, [BUNDLE_PATH, 'run', '-c', configPath], job.stateDirectory);
  },
};

export function dataDirectoryOf(job: Job): string {
  return join(job.stateDirectory, 'data');
}
