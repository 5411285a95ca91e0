import { setFlagsFromString } from 'node:v8';
import { errorMessage, text, z } from 'tailrace/plugin';

const LINEAR_FLAG = 'l';
/** Up to here the backtracking engine is much faster as a rule, and its quadratic cases are cheap. */
const MAX_BACKTRACKING_LENGTH = 512;
/** The linear engine's limit, which nested counts share as a product. */
const MAX_LINEAR_COUNT = 16;
const MAX_COUNT = 256;
/** An escape, a class or a character, and the count that follows it. */
const COUNTED_ITEM =
  /(\\(?:u[\da-fA-F]{4}|x[\da-fA-F]{2}|c[a-zA-Z]|\d+|.)|\[(?:\\.|[^\]\\])*\]|.)(?:\{(\d+)(?:,(\d*))?\}\??)?/gs;
const UNSUPPORTED =
  `could take unbounded time; avoid backreferences, lookarounds and counts above ${MAX_COUNT}. ` +
  `On or inside a group, counts may multiply to ${MAX_LINEAR_COUNT}: write (ab){20} as (ab){16}(ab){4}`;

export interface Pattern {
  test(text: string): boolean;
}

function pieces(count: number): number[] {
  return Array.from({ length: Math.ceil(count / MAX_LINEAR_COUNT) }, (_, index) =>
    Math.min(MAX_LINEAR_COUNT, count - index * MAX_LINEAR_COUNT),
  );
}

/** Writes `x{20}` as `x{16}x{4}`, which the linear engine accepts. */
function splitCounts(source: string): string {
  return source.replace(COUNTED_ITEM, (written, item: string, least?: string, most = least) => {
    const min = Number(least ?? 0);
    const max = most ? Number(most) : min;
    const standsAlone = !/^(\)|\\[\dck])/.test(item);
    if (!standsAlone || max < MAX_LINEAR_COUNT || max > MAX_COUNT) return written;
    return [
      ...pieces(min).map((count) => `${item}{${count}}`),
      ...pieces(max - min).map((count) => `${item}{0,${count}}`),
      most === '' ? `${item}*` : '',
    ].join('');
  });
}

function compile(source: string): Pattern {
  const backtracking = new RegExp(source);
  const linear = new RegExp(source, LINEAR_FLAG);
  if (!/[*+{]/.test(source)) return backtracking;
  // V8 changes engine by itself after many backtracks, but does not count those of a simple loop like `.*x`.
  return { test: (line) => (line.length > MAX_BACKTRACKING_LENGTH ? linear : backtracking).test(line) };
}

/** A regular expression that cannot freeze the agent: only what V8's linear-time engine supports is accepted. */
export function safePattern(): z.ZodType<Pattern, string> {
  return text().transform((source, context) => {
    setFlagsFromString('--enable-experimental-regexp-engine');
    setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks');
    let valid: RegExp | undefined;
    try {
      valid = new RegExp(source);
      return compile(splitCounts(source));
    } catch (error) {
      const message = valid
        ? UNSUPPORTED
        : `is not a regular expression: ${errorMessage(error).split(': ').at(-1)}`;
      context.addIssue({ code: 'custom', message });
      return z.NEVER;
    }
  });
}
