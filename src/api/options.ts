import { homedir } from 'node:os';
import { closest } from 'fastest-levenshtein';
import { z } from 'zod';

// Configuration scalars arrive as text, whether typed in the file or taken from the environment,
// so each helper here reads its own kind of value from a string.

export type OptionsOf<Shape extends z.ZodRawShape> = z.output<z.ZodObject<Shape>>;

function suggest(word: string, valid: readonly string[]): string {
  return valid.length === 0 ? '' : `; the nearest valid name is "${closest(word.toLowerCase(), [...valid])}"`;
}

function expected(what: string): { error: (issue: { input: unknown }) => string } {
  return { error: ({ input }) => (input === undefined ? 'is required' : `must be ${what}`) };
}

/** A mapping whose keys may be written in any letter case and must all be known. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<OptionsOf<Shape>> {
  const names = Object.keys(shape);
  const object = z.strictObject(shape, {
    error: (issue) =>
      issue.code === 'unrecognized_keys'
        ? issue.keys.map((key) => `unknown option${suggest(key, names)}`).join('\n')
        : expected('a mapping of options').error(issue),
  });
  return z.preprocess((value) => {
    if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
    return Object.fromEntries(
      Object.entries(value).map(([key, item]) => {
        const name = key.toLowerCase();
        return [names.includes(name) && !(name in value) ? name : key, item];
      }),
    );
  }, object);
}

export function text(): z.ZodString {
  return z.string(expected('text')).min(1, 'must not be empty');
}

/** A path on this machine. No shell has seen it, so a leading `~` is expanded here. */
export function localPath(): z.ZodType<string, string> {
  return text().transform((path) => path.replace(/^~(?=\/|$)/, () => homedir()));
}

/** A list, where a lone item stands for a list of one. */
export function list<Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> {
  return z.preprocess(
    (value) => (typeof value === 'string' ? [value] : value),
    z.array(item, expected('a list')),
  );
}

export function choice<const Values extends readonly [string, ...string[]]>(
  values: Values,
): z.ZodType<Values[number]> {
  return z.preprocess(
    (value) => values.find((valid) => valid.toLowerCase() === String(value).trim().toLowerCase()) ?? value,
    z.enum(values, {
      error: ({ input }) =>
        expected(`one of ${values.join(', ')}`).error({ input }) +
        (typeof input === 'string' ? suggest(input, values) : ''),
    }),
  );
}

function scalar<Value>(
  kind: string,
  what: string,
  read: (written: string) => Value | undefined,
): z.ZodType<Value, string | number | boolean> {
  return z
    .union([z.string(), z.number(), z.boolean()], expected(what))
    .meta({ kind })
    .transform((written, context) => {
      const value = read(String(written).trim().toLowerCase());
      if (value !== undefined) return value;
      context.addIssue({ code: 'custom', message: `must be ${what}`, continue: true });
      return z.NEVER;
    });
}

function within(value: number | undefined, min: number, max: number): number | undefined {
  return value !== undefined && value >= min && value <= max ? value : undefined;
}

export function flag(): z.ZodType<boolean, string | number | boolean> {
  return scalar('flag', 'true or false', (written) => {
    if (['true', 'yes', 'on'].includes(written)) return true;
    return ['false', 'no', 'off'].includes(written) ? false : undefined;
  });
}

export function integer(min: number, max: number): z.ZodType<number, string | number | boolean> {
  return scalar(`integer, ${min} to ${max}`, `a whole number from ${min} to ${max}`, (written) =>
    /^\d+$/.test(written) ? within(Number(written), min, max) : undefined,
  );
}

function readBytes(written: string): number | undefined {
  const match = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?$/.exec(written.toLowerCase());
  if (!match) return undefined;
  const power = match[2] ? 'kmgt'.indexOf(match[2]) + 1 : 0;
  return Math.round(Number(match[1]) * (match[3] ? 1024 : 1000) ** power);
}

/** A number of bytes. `MB` and `M` are decimal; `MiB` and `Mi` are binary. */
export function size(min: string, max: string): z.ZodType<number, string | number | boolean> {
  return scalar(`size, ${min} to ${max}`, `a size from ${min} to ${max}, such as 64MiB or 10 MB`, (written) =>
    within(readBytes(written), readBytes(min)!, readBytes(max)!),
  );
}

const UNIT_MS: [RegExp, number][] = [
  [/^(ms|msecs?|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, 86_400_000],
];

function readMs(written: string): number | undefined {
  if (written === '0') return 0;
  if (!/^(\d+(\.\d+)?\s*[a-z]+\s*)+$/.test(written)) return undefined;
  let totalMs = 0;
  for (const [, amount, unit] of written.matchAll(/([\d.]+)\s*([a-z]+)/g)) {
    totalMs += Number(amount) * (UNIT_MS.find(([names]) => names.test(unit!))?.[1] ?? NaN);
  }
  return Math.round(totalMs);
}

/** A time in milliseconds. The unit is required, since a bare number could be either. */
export function duration(min: string, max: string): z.ZodType<number, string | number | boolean> {
  return scalar(
    `duration, ${min} to ${max}`,
    `a duration with its unit, from ${min} to ${max}, such as 10s or 1m30s`,
    (written) => within(readMs(written), readMs(min)!, readMs(max)!),
  );
}

/** Credentials are refused here because URLs appear in logs. */
export function httpUrl(): z.ZodType<string, string> {
  return text()
    .refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url), 'must be an http:// or https:// URL')
    .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), 'must not contain a user name or password');
}

export interface Address {
  readonly host: string;
  readonly port: number;
}

/** `host:port`. The host is loopback unless given, and the port may be left out if there is a usual one. */
export function address(usualPort?: number): z.ZodType<Address, string> {
  return text().transform((written, context) => {
    const parts = written.trim().replace(/^\d+$/, ':$&');
    const [matched, ipv6, name, port = usualPort] =
      /^(?:\[([0-9a-f:.]+)\]|([\w.-]*))(?::(\d{1,5}))?$/i.exec(parts) ?? [];
    if (matched && Number(port) <= 65535) return { host: ipv6 ?? (name || '127.0.0.1'), port: Number(port) };
    context.addIssue({
      code: 'custom',
      message: `must be a host and a port, such as 127.0.0.1:${usualPort ?? 2020}`,
    });
    return z.NEVER;
  });
}
