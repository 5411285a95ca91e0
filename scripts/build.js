// Bundles the agent with its libraries, so that users run the versions that were tested.
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'rolldown';

/** With LOG_STREAM or LOG_TOKENS set, likely names around logs, `yaml` prints the configuration, secrets and all. */
const withoutYamlDebugging = {
  name: 'without-yaml-debugging',
  transform: (code, path) =>
    path.includes('/node_modules/yaml/')
      ? code.replace(/\w+\.env\.LOG_(STREAM|TOKENS)/g, 'false')
      : undefined,
};

// A plugin's libraries land in files of their own, which load only when it is configured.
// Top-level constants stay `const`, which lets V8 fold the hot path's tables into its machine code.
const { output: chunks } = await build({
  input: 'src/tailrace.ts',
  platform: 'node',
  plugins: [withoutYamlDebugging],
  resolve: { mainFields: ['module', 'main'] },
  transform: { target: 'node20.19' },
  write: false,
  output: {
    format: 'esm',
    // Source text stays in memory while the agent runs. Names are kept for readable stack traces.
    minify: { mangle: false, compress: true },
    comments: false,
  },
});

/** One character beyond Latin-1 would make V8 keep a whole file's source at two bytes each. */
function asciiOnly(code) {
  return code.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

function licenceNotices() {
  const packageDirectories = chunks
    .flatMap((chunk) => chunk.moduleIds)
    .flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
  return [...new Set(packageDirectories)].sort().map((directory) => {
    const { name, version, license } = JSON.parse(readFileSync(join(directory, 'package.json'), 'utf8'));
    const file = readdirSync(directory).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? readFileSync(join(directory, file), 'utf8') : ''}`;
  });
}

const files = new Map(chunks.map(({ fileName, code }) => [fileName, asciiOnly(code)]));
files.set('THIRD-PARTY-LICENSES.txt', licenceNotices().join('\n\n'));

// Each file is replaced in one step, so an agent that starts meanwhile never loads half of one.
mkdirSync('dist', { recursive: true });
for (const [name, contents] of files) {
  const temporary = join('dist', `.${process.pid}.tmp`);
  writeFileSync(temporary, contents, { mode: name === 'tailrace.js' ? 0o755 : 0o644 });
  renameSync(temporary, join('dist', name));
}
for (const name of readdirSync('dist'))
  if (!files.has(name) && !name.startsWith('.')) rmSync(join('dist', name));
