import { builtInPlugins } from '../../plugins/index.ts';
import { runProgram } from './program.ts';
import { errorCode, errorMessage, UserError } from '../errors.ts';
import { printableLines } from '../terminal.ts';

const status = await runProgram(process.argv, builtInPlugins).catch((error: unknown) => {
  // A system call's failure explains itself; anything else is a bug, and its stack helps to find it.
  const expected = error instanceof UserError || errorCode(error) !== undefined;
  console.error(expected ? printableLines(errorMessage(error)) : error);
  return 1;
});
// A library's lingering socket or timer must not keep the process past its grace period.
process.exit(status);
