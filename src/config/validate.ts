import { z } from 'zod';
import { choice, section } from '../api/options.ts';
import {
  agentConfig,
  agentOptions,
  entryOptions,
  type Config,
  type Entry,
  type OutputConfig,
  type PluginRegistry,
} from './schema.ts';

export type OptionPath = readonly PropertyKey[];

export interface Problem {
  readonly path: OptionPath;
  readonly cause: string;
}

const LISTS = ['inputs', 'filters', 'outputs'] as const;

/** Reads a key in any letter case. */
function field(mapping: unknown, name: string): unknown {
  if (typeof mapping !== 'object' || mapping === null) return undefined;
  return Object.entries(mapping).find(([key]) => key.toLowerCase() === name)?.[1];
}

class Validator {
  readonly problems: Problem[] = [];

  parse<Value>(schema: z.ZodType<Value>, value: unknown, at: OptionPath): Value | undefined {
    const result = schema.safeParse(value);
    for (const issue of result.error?.issues ?? []) {
      const path = [...at, ...issue.path];
      if (issue.code !== 'unrecognized_keys') {
        this.problems.push({ path, cause: issue.message });
        continue;
      }
      const causes = issue.message.split('\n');
      issue.keys.forEach((key, index) => this.problems.push({ path: [...path, key], cause: causes[index]! }));
    }
    return result.data;
  }

  entries(document: unknown, list: (typeof LISTS)[number], registry: PluginRegistry): Entry<unknown>[] {
    const items = field(document, list) ?? [];
    if (!Array.isArray(items)) {
      this.problems.push({ path: [list], cause: 'must be a list, with "- type: ..." for each entry' });
      return [];
    }
    if (items.length === 0 && list !== 'filters')
      this.problems.push({ path: [list], cause: 'needs at least one entry' });
    const types = choice(registry[list].map(({ type }) => type) as [string]);
    return items.flatMap((item: unknown, index) => {
      const type = this.parse(types, field(item, 'type'), [list, index, 'type']);
      const plugin = registry[list].find((candidate) => candidate.type === type);
      if (!plugin) return [];
      const options = this.parse(section({ type: types, ...entryOptions(list, plugin) }), item, [
        list,
        index,
      ]);
      if (!options) return [];
      const cause = 'conflict' in plugin ? plugin.conflict?.(options) : undefined;
      if (cause) this.problems.push({ path: [list, index], cause });
      return [{ plugin, options }];
    });
  }

  /** Names are compared as a case-insensitive filesystem would, since each is a directory. */
  checkOutputNames(items: unknown): void {
    const seen = new Set<string>();
    (Array.isArray(items) ? items : []).forEach((item: unknown, index) => {
      const written = field(item, 'name') ?? field(item, 'type');
      if (typeof written !== 'string') return;
      const name = written.toLowerCase();
      const cause = `another output is named "${name}" too; give each its own "name", which names its buffer`;
      if (seen.has(name)) this.problems.push({ path: ['outputs', index], cause });
      seen.add(name);
    });
  }
}

/** Checks a whole configuration, so that every problem can be reported at once. */
export function validateConfig(document: unknown, registry: PluginRegistry): Config | Problem[] {
  const validator = new Validator();
  const lists = Object.fromEntries(LISTS.map((list) => [list, z.unknown().optional()]));
  const agent = validator.parse(section({ ...lists, ...agentOptions }), document, []);
  const [inputs, filters, outputs] = LISTS.map((list) => validator.entries(document, list, registry));
  validator.checkOutputNames(field(document, 'outputs'));
  if (!agent || validator.problems.length > 0) return validator.problems;
  return {
    ...agentConfig(agent),
    inputs: inputs as Config['inputs'],
    filters: filters as Config['filters'],
    outputs: (outputs as OutputConfig[]).map((entry) => ({
      ...entry,
      name: entry.options.name ?? entry.plugin.type,
    })),
  };
}

export function describeProblem({ path, cause }: Problem): string {
  const name = path.map((key) => (typeof key === 'number' ? `[${key}]` : `.${String(key)}`)).join('');
  return `${name.slice(1) || 'the configuration'}: ${cause}`;
}
