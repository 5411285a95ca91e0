import { setFlagsFromString } from 'node:v8';
import { errorMessage, text, z } from 'tailrace/plugin';

const LINEAR_FLAG = 'l';

/**
 * A regular expression that cannot freeze the agent. V8 moves one that backtracks too much to its
 * linear-time engine, so only patterns which that engine supports are accepted.
 */
export function safePattern(): z.ZodType<RegExp, string> {
  return text().transform((source, context) => {
    setFlagsFromString('--enable-experimental-regexp-engine');
    setFlagsFromString('--enable-experimental-regexp-engine-on-excessive-backtracks');
    let pattern: RegExp | undefined;
    try {
      pattern = new RegExp(source);
      // Compiled only to learn whether the linear engine supports it.
      RegExp(source, LINEAR_FLAG);
      return pattern;
    } catch (error) {
      const message = pattern
        ? 'could take unbounded time; avoid backreferences, lookarounds and counts above 16'
        : `is not a regular expression: ${errorMessage(error).split(': ').at(-1)}`;
      context.addIssue({ code: 'custom', message });
      return z.NEVER;
    }
  });
}
