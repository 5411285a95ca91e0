import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import {
  choice,
  jsonEncoding,
  rawEncoding,
  text,
  type Chunk,
  type Encoding,
  type OptionsOf,
  type SourceIdentity,
} from 'tailrace/plugin';

const DEFAULT_KEY = '{namespace}/{date}/{hour}/{instance}/{container}/{id}{extension}';
const VARIABLE = /\{([^{}]*)\}/g;
// S3 keys end at 1,024 bytes and file names at 255.
const MAX_SEGMENT_LENGTH = 200;
const MAX_PATH_LENGTH = 500;

/** Longer text keeps its start, and stays distinct through a hash of the whole. */
function shorten(escaped: string, maxLength: number): string {
  if (escaped.length <= maxLength) return escaped;
  return `${escaped.slice(0, maxLength - 17)}~${createHash('sha256').update(escaped).digest('hex').slice(0, 16)}`;
}

/** Text from a path or a tag can only ever be one segment's name. */
function segment(name: string): string {
  const escaped = name.replace(/[^\w.@=+-]+|^\.+$/g, (run) =>
    Buffer.from(run).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
  return shorten(escaped, MAX_SEGMENT_LENGTH) || '_';
}

const host = segment(hostname());

/** Sources outside Kubernetes fill the same places, so one template serves all. */
function sourceVariables(
  source: SourceIdentity,
): Record<'namespace' | 'pod' | 'uid' | 'instance' | 'container', string> {
  if (source.kind === 'kubernetes') {
    return {
      namespace: segment(source.namespace),
      pod: segment(source.pod),
      uid: segment(source.uid),
      instance: segment(`${source.pod}_${source.uid}`),
      container: segment(source.container),
    };
  }
  const instance = source.kind === 'tag' ? host : segment(source.host);
  const onHost = { pod: instance, uid: 'none', instance };
  if (source.kind === 'tag') return { namespace: 'forward', ...onHost, container: segment(source.tag) };
  if (source.kind === 'docker')
    return { namespace: 'docker', ...onHost, container: segment(source.containerId) };
  const path = source.path.split('/').filter(Boolean).map(segment).join('/');
  return { namespace: 'files', ...onHost, container: shorten(path, MAX_PATH_LENGTH) };
}

function variablesOf(
  chunk: Pick<Chunk, 'id' | 'source' | 'encoding' | 'hourStartMs'>,
): Record<string, string> {
  const [date, time] = new Date(chunk.hourStartMs).toISOString().split('T') as [string, string];
  return {
    ...sourceVariables(chunk.source),
    tag: segment(chunk.source.tag),
    host,
    date,
    year: date.slice(0, -6),
    month: date.slice(-5, -3),
    day: date.slice(-2),
    hour: time.slice(0, 2),
    id: chunk.id,
    extension: chunk.encoding === rawEncoding.name ? '.log.gz' : '.json.gz',
  };
}

const VARIABLE_NAMES = Object.keys(
  variablesOf({ id: '', source: { kind: 'file', tag: '', host, path: '' }, encoding: '', hourStartMs: 0 }),
);
const VARIABLE_LIST = VARIABLE_NAMES.map((name) => `{${name}}`).join(', ');

function staysInside(path: string): boolean {
  return path.split('/').every((name) => name !== '..' && name !== '.');
}

export const layoutOptions = {
  format: choice(['json', 'raw'])
    .prefault('json')
    .describe("`json` adds time and stream to each line; `raw` is the application's bytes."),
  prefix: text()
    .refine(staysInside, 'must not contain . or .. as a folder')
    .optional()
    .describe('A folder to put before every key.'),
  key: text()
    .refine(staysInside, 'must not contain . or .. as a folder')
    .refine((key) => key.includes('{id}'), 'must contain {id}, or chunks would overwrite each other')
    .refine(
      (key) => [...key.matchAll(VARIABLE)].every(([, name]) => VARIABLE_NAMES.includes(name!)),
      `may only use ${VARIABLE_LIST}`,
    )
    .refine((key) => !/[{}]/.test(key.replace(VARIABLE, '')), 'has a { or } without its partner')
    .prefault(DEFAULT_KEY)
    .describe(`A template over ${VARIABLE_LIST}.`),
};

export interface ObjectLayout {
  readonly encoding: Encoding;
  keyOf(chunk: Chunk): string;
}

/** The format and names of objects, which a bucket and a directory share. */
export function objectLayout({ format, prefix = '', key }: OptionsOf<typeof layoutOptions>): ObjectLayout {
  return {
    encoding: format === 'raw' ? rawEncoding : jsonEncoding,
    keyOf(chunk) {
      const variables = variablesOf(chunk);
      const path = `${prefix}/${key.replace(VARIABLE, (_, name: string) => variables[name]!)}`;
      return path.split('/').filter(Boolean).join('/');
    },
  };
}
