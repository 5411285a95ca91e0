// Turns the option declarations into config/schema.json and docs/options.md.
import { z } from 'zod';
import { builtInPlugins } from '../plugins/index.ts';
import {
  agentOptions,
  entryOptions,
  filterOptions,
  outputOptions,
  type PluginRegistry,
} from '../src/config/schema.ts';
import { COUNTERS } from '../src/telemetry/counters.ts';
import { AGENT_GAUGES, OUTPUT_GAUGES } from '../src/telemetry/metrics.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const plugins: PluginRegistry = builtInPlugins;
const LISTS = ['inputs', 'filters', 'outputs'] as const;

function schemaOf(shape: z.ZodRawShape): Schema {
  const { $schema: _, ...schema } = z.toJSONSchema(z.strictObject(shape), { io: 'input' });
  return schema;
}

function configSchema(): Schema {
  const agent = schemaOf(agentOptions);
  const lists = LISTS.map((list) => {
    const entries = plugins[list].map((plugin) => ({
      description: plugin.description,
      ...schemaOf({ type: z.literal(plugin.type), ...entryOptions(list, plugin) }),
    }));
    return [list, { type: 'array', items: { anyOf: entries } }] as const;
  });
  return {
    $schema: 'https://json-schema.org/draft/2020-12/schema',
    title: 'Tailrace configuration',
    ...agent,
    properties: { ...agent.properties, ...Object.fromEntries(lists) },
    required: ['inputs', 'outputs'],
  } as Schema;
}

function table(header: string[], rows: string[][]): string {
  return [header, header.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function kindOf(option: Schema): string {
  if (option.enum) return option.enum.map((value) => `\`${String(value)}\``).join(', ');
  return (option.kind as string | undefined) ?? (option.type === 'array' ? 'list' : 'text');
}

function optionRows(schema: Schema, prefix = ''): string[][] {
  return Object.entries(schema.properties as Record<string, Schema>).flatMap(([name, option]) => {
    if (option.properties) return optionRows(option, `${prefix}${name}.`);
    const fallback = option.default as string | number | undefined;
    const shownDefault = fallback === undefined || String(fallback) === '' ? '' : `\`${fallback}\``;
    const required = schema.required?.includes(name);
    return [
      [
        `\`${prefix}${name}\``,
        kindOf(option),
        required ? 'required' : shownDefault,
        option.description ?? '',
      ],
    ];
  });
}

function optionSection(title: string, shape: z.ZodRawShape, introduction?: string): string {
  const options = table(['option', 'value', 'default', 'meaning'], optionRows(schemaOf(shape)));
  return [`## ${title}`, introduction, options].filter(Boolean).join('\n\n');
}

function pluginSections(list: (typeof LISTS)[number], noun: string): string[] {
  return plugins[list].map((plugin) => {
    const defaults = Object.entries('defaults' in plugin ? plugin.defaults! : {})
      .map(([name, value]) => ` Its \`${name}\` is \`${value}\` by default.`)
      .join('');
    return optionSection(`${noun} \`${plugin.type}\``, plugin.options, plugin.description + defaults);
  });
}

function metricsSection(): string {
  const rows = [
    ...Object.entries(COUNTERS).map(([name, { labels, help }]) => [`${name}_total`, labels.join(', '), help]),
    ...Object.entries(AGENT_GAUGES).map(([name, { help }]) => [name, '', help]),
    ...Object.entries(OUTPUT_GAUGES).map(([name, { help }]) => [name, 'output', help]),
  ].map(([name, ...rest]) => [`\`tailrace_${name}\``, ...rest]);
  return `## Metrics\n\nServed at \`/metrics\` when \`http.listen\` is set.\n\n${table(['name', 'labels', 'meaning'], rows)}`;
}

/** The content of each generated file, by its path. */
export function referenceFiles(): Record<string, string> {
  const page = [
    '# Options and metrics',
    '`npm run generate` writes this page from the declarations in the code. [Configuration](configuration.md) explains the syntax.',
    optionSection('Agent', agentOptions),
    ...pluginSections('inputs', 'Input'),
    optionSection('Every filter', filterOptions),
    ...pluginSections('filters', 'Filter'),
    optionSection('Every output', outputOptions),
    ...pluginSections('outputs', 'Output'),
    metricsSection(),
  ];
  return {
    'config/schema.json': `${JSON.stringify(configSchema(), null, 2)}\n`,
    'docs/options.md': `${page.join('\n\n')}\n`,
  };
}
