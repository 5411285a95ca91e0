import { readFileSync, statSync } from 'node:fs';
import { isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit, type Document } from 'yaml';
import { errorMessage, UserError } from '../errors.ts';
import type { Config, PluginRegistry } from './schema.ts';
import { describeProblem, validateConfig, type OptionPath } from './validate.ts';
import { expandVariables, type Environment } from './variables.ts';

const MAX_FILE_BYTES = 1024 * 1024;
const ABSENT = /^(|~|null|Null|NULL)$/;

interface Located {
  offset: number;
  cause: string;
}

/** Where the deepest part of the path that exists was written. */
function offsetOf(document: Document, path: OptionPath): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const step of path) {
    const pair = isMap(node)
      ? node.items.find(({ key }) => String(key).toLowerCase() === String(step).toLowerCase())
      : undefined;
    node = pair ? pair.value : isSeq(node) ? node.items[step as number] : undefined;
    const written = pair?.key ?? node;
    if (!isNode(written) || !written.range) break;
    offset = written.range[0];
  }
  return offset;
}

/** Fills in variables, and removes options that were left without a value. */
function resolveValues(document: Document, environment: Environment, problems: Located[]): void {
  visit(document, {
    Scalar(role, node) {
      if (role === 'key' || typeof node.value !== 'string') return;
      const offset = node.range?.[0] ?? 0;
      node.value = expandVariables(node.value, environment, (cause) =>
        problems.push({ offset, cause: `this value ${cause}` }),
      );
    },
  });
  visit(document, {
    Pair(_, { value }) {
      // A variable that holds "null" is text; only an empty one means that the option is not set.
      const blank =
        isScalar(value) && value.type === 'PLAIN' && (value.value === '' || ABSENT.test(value.source!));
      return value === null || blank ? visit.REMOVE : undefined;
    },
  });
}

function explainSyntax(message: string, line: string): string {
  if (/^ *\t/.test(line)) return `${message}; indent with spaces, not tabs`;
  if (line.includes('\u00a0')) return `${message}; this line has a no-break space, which YAML takes for text`;
  if (/[{[].*[^"']\$\{/.test(line)) return `${message}; put quotes around a \${VARIABLE} inside { } or [ ]`;
  return /[:[,-]\s*\*/.test(line) ? `${message}; put quotes around a value that starts with *` : message;
}

export function parseConfig(
  text: string,
  file: string,
  registry: PluginRegistry,
  environment: Environment,
): Config {
  const lines = new LineCounter();
  // With the failsafe schema every scalar stays as typed, so that a bucket named 0123 is not a number.
  const document = parseDocument(text, {
    schema: 'failsafe',
    merge: true,
    prettyErrors: false,
    lineCounter: lines,
  });
  const syntax = document.errors.map((error) => ({ offset: error.pos[0], cause: error.message }));
  visit(document, {
    Alias(_, alias) {
      if (!alias.resolve(document)) syntax.push({ offset: alias.range![0], cause: 'Unknown alias' });
    },
  });
  const lineAt = (offset: number): number => Math.max(1, lines.linePos(offset).line);
  const textLines = text.split('\n');
  const problems = syntax.map(({ offset, cause }) => ({
    offset,
    cause: explainSyntax(cause, textLines[lineAt(offset) - 1] ?? ''),
  }));
  if (problems.length === 0) {
    resolveValues(document, environment, problems);
    const unresolvedLines = new Set(problems.map(({ offset }) => lineAt(offset)));
    const result = validateConfig(document.toJS() ?? {}, registry);
    if (!Array.isArray(result) && problems.length === 0) return result;
    for (const problem of Array.isArray(result) ? result : []) {
      const offset = offsetOf(document, problem.path);
      const followsFromVariable = unresolvedLines.has(lineAt(offset)) && problem.cause.startsWith('must');
      if (!followsFromVariable) problems.push({ offset, cause: describeProblem(problem) });
    }
  }
  problems.sort((a, b) => a.offset - b.offset);
  throw new UserError(
    [...new Set(problems.map(({ offset, cause }) => `${file}:${lineAt(offset)}: ${cause}`))].join('\n'),
  );
}

export function loadConfig(
  file: string,
  registry: PluginRegistry,
  environment: Environment = process.env,
): Config {
  try {
    if (statSync(file).size > MAX_FILE_BYTES) throw new Error('a configuration may be up to 1 MiB');
    const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file));
    // YAML allows a lone CR as a line break, but the parser does not.
    return parseConfig(text.replace(/\r\n?/g, '\n'), file, registry, environment);
  } catch (error) {
    throw error instanceof UserError
      ? error
      : new UserError(`${file}: cannot be read: ${errorMessage(error)}`);
  }
}
