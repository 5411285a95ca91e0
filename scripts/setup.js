// Makes a fresh clone ready to run. It is plain JavaScript because nothing may be installed yet.
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, realpathSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

// During `npm install --global GIT-URL`, npm links its temporary clone to where the package belongs, unpacks
// through that link, and then deletes the clone. An empty folder in the link's place is what it expects.
if (process.env._PACOTE_NO_PREPARE_ && process.env.npm_config_global === 'true') {
  const installed = join(process.env.npm_config_global_prefix, 'lib/node_modules/tailrace');
  if (existsSync(installed) && realpathSync(installed) === realpathSync('.')) {
    unlinkSync(installed);
    mkdirSync(installed);
  }
}

const stampPath = 'node_modules/.tailrace-lockfile-hash';
const lockfileHash = createHash('sha256').update(readFileSync('package-lock.json')).digest('hex');
const stamp = existsSync(stampPath) ? readFileSync(stampPath, 'utf8') : undefined;
// As `prepare`, this follows npm's own install, except that a global install from git leaves the tools out.
const justInstalled =
  ['install', 'ci'].includes(process.env.npm_command) && existsSync('node_modules/rolldown');

if (stamp !== lockfileHash) {
  if (!justInstalled) {
    console.error('Installing dependencies…');
    const flags = [
      '--ignore-scripts',
      '--include=dev',
      '--global=false',
      '--location=project',
      '--dry-run=false',
    ];
    // npm's output goes to standard error, because `npm pack` prints its result on standard output.
    execFileSync('npm', ['install', '--no-save', '--prefix=.', ...flags], { stdio: ['ignore', 2, 2] });
  }
  writeFileSync(stampPath, lockfileHash);
}

await import('./build.js');
