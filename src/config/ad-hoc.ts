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

const TARGETS =
  '--to takes s3://BUCKET/PREFIX, kinesis://STREAM, forward://HOST:PORT, a directory (out, ./a:b or file:///srv/out), or - for standard output';

/** The configuration that `run PATH… --to URL` stands for. */
export function adHocConfig({ paths, to, format }: AdHocRun, registry: PluginRegistry): Config {
  const plugin = registry.outputs.find((candidate) => candidate.fromTarget?.(to));
  if (!plugin) throw new UserError(TARGETS);
  const target = { type: plugin.type, ...plugin.fromTarget!(to) };
  const result = validateConfig(
    { inputs: [{ type: 'tail', paths }], outputs: [{ ...target, ...(format !== undefined && { format }) }] },
    registry,
  );
  if (Array.isArray(result))
    throw new UserError(result.map(({ path, cause }) => `${String(path.at(-1))}: ${cause}`).join('\n'));
  // Each target and format has its own positions, so a second run resumes and a new one gets everything.
  const identity = JSON.stringify({ ...target, format: result.outputs[0]!.options.format });
  const targetId = createHash('sha256').update(identity).digest('hex').slice(0, 12);
  return { ...result, dataDirectory: join(stateDirectory(), `to-${plugin.type}-${targetId}`) };
}
