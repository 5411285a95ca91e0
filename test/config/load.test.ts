import { readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { globSync } from 'tinyglobby';
import { describe, expect, test } from 'vitest';
import { builtInPlugins } from '../../plugins/index.ts';
import { referenceFiles } from '../../scripts/reference.ts';
import { duration, size } from '../../src/api/options.ts';
import { loadConfig, parseConfig } from '../../src/config/load.ts';
import { expandVariables } from '../../src/config/variables.ts';
import { PROJECT_ROOT } from '../support/cli.ts';
import { scratch } from '../support/scratch.ts';

const INPUTS = 'inputs: [{ type: tail, paths: /var/log/a.log }]\n';

function parse(text: string, environment = {}) {
  return parseConfig(text, 'f.yaml', builtInPlugins, environment);
}

function outputOptions(lines: string, environment = {}) {
  return parse(`${INPUTS}outputs:\n  - type: s3\n${lines.replace(/^/gm, '    ')}`, environment).outputs[0]!
    .options;
}

function errorsOf(text: string, environment = {}) {
  try {
    parse(text, environment);
  } catch (error) {
    return (error as Error).message.split('\n');
  }
  return [];
}

test('the defaults lose nothing', () => {
  const options = outputOptions('bucket: logs');
  expect(options).toMatchObject({
    flush_interval: 10_000,
    buffer: { type: 'filesystem', overflow: 'block' },
  });
  expect(options.retry.max_attempts).toBeUndefined();
});

test('a wrong file gives all its errors at once, each with its line and cause', () => {
  const text = `data_dri: /tmp/x
inputs:
  - type: tial
  - type: tail
    format: crio
outputs:
  - type: s3
    bukket: logs
    flush_interval: 10
    buffer:
      max_size: lots
  - type: s3
    bucket: \${NOT_SET}
    key: "{date}/{nonsense}"
`;
  expect(errorsOf(text)).toEqual([
    'f.yaml:1: data_dri: unknown option; the nearest valid name is "data_dir"',
    expect.stringMatching(/^f.yaml:3: inputs\[0\].type: must be one of .*nearest valid name is "tail"$/),
    'f.yaml:4: inputs[1].paths: is required',
    expect.stringMatching(/^f.yaml:5: inputs\[1\].format: .*nearest valid name is "cri"$/),
    'f.yaml:7: outputs[0].bucket: is required',
    'f.yaml:8: outputs[0].bukket: unknown option; the nearest valid name is "bucket"',
    expect.stringMatching(/^f.yaml:9: outputs\[0\].flush_interval: must be a duration with its unit/),
    expect.stringMatching(/^f.yaml:11: outputs\[0\].buffer.max_size: must be a size/),
    expect.stringMatching(/^f.yaml:12: outputs\[1\]: another output is named "s3"/),
    'f.yaml:13: this value needs the environment variable NOT_SET, which is not set',
    expect.stringMatching(/^f.yaml:14: outputs\[1\].key: must contain \{id\}/),
    expect.stringMatching(/^f.yaml:14: outputs\[1\].key: may only use/),
  ]);
});

test.each([
  ['an empty file', '', 'f.yaml:1: inputs: needs at least one entry'],
  ['a repeated key', `${INPUTS}${INPUTS}`, 'f.yaml:2: Map keys must be unique'],
  [
    'a bare wildcard',
    `${INPUTS}outputs:\n  - type: stdout\n    match: *\n`,
    'put quotes around a value that starts with *',
  ],
  [
    'a bare variable in braces',
    `${INPUTS}outputs: [{ type: s3, bucket: \${B} }]`,
    'put quotes around a ${VARIABLE}',
  ],
  ['a tab', `${INPUTS}outputs:\n  - type: stdout\n\tmatch: a\n`, 'indent with spaces, not tabs'],
  ['a no-break space', `data_dir:\u00a0/tmp\n${INPUTS}`, 'no-break space'],
  ['a mapping for a list', `${INPUTS}outputs:\n  type: stdout`, 'f.yaml:2: outputs: must be a list'],
  [
    'a URL for a bucket',
    `${INPUTS}outputs: [{ type: s3, bucket: "s3://a/b" }]`,
    'must be a bucket name alone',
  ],
  [
    'a key that climbs out',
    `${INPUTS}outputs: [{ type: file, path: a, key: "../{id}" }]`,
    'must not contain . or ..',
  ],
  [
    'a KMS key with AES256',
    `${INPUTS}outputs: [{ type: s3, bucket: b, sse: AES256, kms_key_id: k }]`,
    'f.yaml:2: outputs[0]: kms_key_id does not go with',
  ],
  [
    'a grep without a pattern',
    `${INPUTS}filters: [{ type: grep, include: {} }]`,
    'filters[0]: needs a pattern',
  ],
  [
    'a backoff above its maximum',
    `${INPUTS}outputs: [{ type: stdout, retry: { min_backoff: 1m } }]`,
    'min_backoff must not be above max_backoff',
  ],
  [
    'an unclosed brace in a key',
    `${INPUTS}outputs: [{ type: file, path: a, key: "{id}/{date" }]`,
    'without its partner',
  ],
  ['a list in match', `${INPUTS}outputs: [{ type: stdout, match: "a,b" }]`, 'match: takes one pattern'],
])('%s is explained', (_, text, message) => {
  expect(errorsOf(text).join('\n')).toContain(message);
});

test('an error never repeats a value, which could be a secret', () => {
  const text = `${INPUTS}outputs: [{ type: s3, bucket: b, endpoint: "\${URL}", timeout: "\${URL}", format: "\${URL}" }]`;
  const errors = errorsOf(text, { URL: 'http://user:hunter2@host' });
  expect(errors).toHaveLength(3);
  expect(errors.join()).not.toContain('hunter2');
});

test('a file as people save and type it means the same as a clean one', () => {
  const clean = `${INPUTS}outputs:\n  - type: s3\n    bucket: logs\n    format: raw\n    flush_interval: 90s\n    buffer: { max_size: 10000000 }\n`;
  const typed = `\uFEFF---\n\n${INPUTS}filters:\n\nOutputs:\n  - Type: S3\n    Bucket: logs  \n    prefix:\n    FORMAT: Raw\n    flush_interval: 1 min 30 sec\n    buffer: { Max_Size: 10 MB }`;
  const path = join(scratch(), 'typed.yaml');
  for (const lineBreak of ['\r\n', '\r']) {
    writeFileSync(path, typed.replaceAll('\n', lineBreak));
    expect(loadConfig(path, builtInPlugins, {})).toEqual(parse(clean));
  }
});

test('text that looks like a number stays as typed, and anchors can be merged', () => {
  const text = `${INPUTS}outputs:\n  - &base { type: s3, bucket: 0123, prefix: 1.10 }\n  - { <<: *base, name: second }`;
  expect(parse(text).outputs.map(({ name, options }) => [name, options.bucket, options.prefix])).toEqual([
    ['s3', '0123', '1.10'],
    ['second', '0123', '1.10'],
  ]);
});

test('a leading ~/ is the home directory', () => {
  const config = parse(`data_dir: ~/data\n${INPUTS}outputs: [{ type: file, path: ~/out }]`);
  expect(config.dataDirectory).toBe(join(homedir(), 'data'));
  expect(config.outputs[0]!.options.path).toBe(join(homedir(), 'out'));
});

describe('variables', () => {
  test('an empty variable is an error as a whole value, but not as a part', () => {
    expect(errorsOf(`${INPUTS}outputs:\n  - type: stdout\n    match: \${TEAM}`, { TEAM: '' })).toEqual([
      'f.yaml:4: this value needs the environment variable TEAM, which is empty; write ${TEAM:-} if it is optional',
    ]);
    expect(outputOptions('bucket: logs${SUFFIX}', { SUFFIX: '' }).bucket).toBe('logs');
  });

  test('a default applies when the variable is unset or empty', () => {
    const options = outputOptions('bucket: ${A:-one}\nprefix: ${B:-two}/${C:-three}/$${D}\nregion: ${E:-}', {
      B: '',
      C: 'set',
    });
    expect(options).toMatchObject({ bucket: 'one', prefix: 'two/set/${D}' });
    expect(options.region).toBeUndefined();
  });

  test('whatever a variable holds stays text', () => {
    fc.assert(
      fc.property(
        fc.string({ unit: fc.constantFrom(...'\n:#{}[]$&*"\'- aX'.split('')), minLength: 1 }),
        (value) => {
          expect(outputOptions('bucket: b\nkms_key_id: ${X}', { X: value }).kms_key_id).toBe(value);
        },
      ),
      { seed: 1, numRuns: 100 },
    );
  });

  test('escaped text comes through unchanged', () => {
    fc.assert(
      fc.property(fc.string({ unit: fc.constantFrom(...'${}:-A'.split('')) }), (text) => {
        const escaped = text.split('${').join('$${');
        expect(expandVariables(escaped, {}, (cause) => expect.fail(cause))).toBe(text);
      }),
      { seed: 2, numRuns: 300 },
    );
  });
});

describe('sizes and durations', () => {
  const anyCase = (units: [string, number][]) =>
    fc.tuple(
      fc.integer({ min: 1, max: 999 }),
      fc.constantFrom('', ' '),
      fc.constantFrom(...units),
      fc.boolean(),
    );

  test('a size is its number times its unit', () => {
    const units = anyCase([
      ['', 1],
      ['B', 1],
      ['k', 1e3],
      ['KiB', 1024],
      ['MB', 1e6],
      ['Mi', 2 ** 20],
      ['GiB', 2 ** 30],
    ]);
    fc.assert(
      fc.property(units, ([amount, gap, [unit, bytes], upper]) => {
        expect(size('0', '1TiB').parse(`${amount}${gap}${upper ? unit.toUpperCase() : unit}`)).toBe(
          amount * bytes,
        );
      }),
      { seed: 3 },
    );
  });

  test('a duration is the sum of its parts', () => {
    const part = anyCase([
      ['ms', 1],
      ['s', 1000],
      ['seconds', 1000],
      ['m', 60_000],
      ['h', 3_600_000],
    ]);
    fc.assert(
      fc.property(fc.array(part, { minLength: 1, maxLength: 3 }), (parts) => {
        const written = parts.map(
          ([amount, gap, [unit], upper]) => amount + gap + (upper ? unit.toUpperCase() : unit),
        );
        const totalMs = parts.reduce((sum, [amount, , [, unitMs]]) => sum + amount * unitMs, 0);
        expect(duration('0', '365d').parse(written.join(''))).toBe(totalMs);
      }),
      { seed: 4 },
    );
  });

  test.each(['1,5 MB', '-1', '1e3', '10 XB', '2TiB', ''])('the size "%s" is refused', (written) => {
    expect(size('0', '1TiB').safeParse(written).success).toBe(false);
  });

  test.each(['10', '1,5s', '10 parsecs', 's', '2h'])('the duration "%s" is refused', (written) => {
    expect(duration('0', '1h').safeParse(written).success).toBe(false);
  });
});

describe('what the project publishes', () => {
  const read = (path: string) => readFileSync(join(PROJECT_ROOT, path), 'utf8');
  const examples = globSync('config/*.yaml', { cwd: PROJECT_ROOT }).map((path) => [path, read(path)]);
  const documented = globSync(['README.md', 'docs/*.md'], { cwd: PROJECT_ROOT }).flatMap((path) =>
    [...read(path).matchAll(/```yaml\n(.*?)```/gs)].map(([, text], index) => [`${path} #${index + 1}`, text]),
  );

  test.each([...examples, ...documented])('%s is a valid configuration', (_, text) => {
    const variables = [...text!.matchAll(/\$\{(\w+)\}/g)].map(([, name]) => [name, 'example']);
    expect(errorsOf(text!, Object.fromEntries(variables))).toEqual([]);
  });

  test.each(Object.entries(referenceFiles()))('%s is what "npm run generate" writes', (path, content) => {
    expect(read(path)).toBe(content);
  });
});
