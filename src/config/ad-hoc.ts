import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { UserError } from '../errors.ts';
import { stateDirectory, type Config, type PluginRegistry } from './schema.ts';
import { validateConfig } from './validate.ts';

export interface AdHocRun {
  readonly paths: readonly string[];
  readonly to: string;
  readonly format?: string;
}

/** The configuration that `run PATH… --to URL` stands for. */
export function adHocConfig({ paths, to, format }: AdHocRun, registry: PluginRegistry): Config {
  const plugin = registry.outputs.find((candidate) => candidate.fromTarget?.(to));
  if (!plugin) throw new UserError('--to takes s3://BUCKET/PREFIX, a directory, or - for standard output');
  const output = { type: plugin.type, ...plugin.fromTarget!(to), format };
  // Each target has its own positions, so a second run resumes and a new target gets everything.
  const targetId = createHash('sha256').update(JSON.stringify(output)).digest('hex').slice(0, 12);
  const document = {
    data_dir: join(stateDirectory(), `to-${plugin.type}-${targetId}`),
    inputs: [{ type: 'tail', paths }],
    outputs: [output],
  };
  const result = validateConfig(document, registry);
  if (!Array.isArray(result)) return result;
  throw new UserError(result.map(({ path, cause }) => `${String(path.at(-1))}: ${cause}`).join('\n'));
}
