import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import { globSync } from 'tinyglobby';
import { expect, test } from 'vitest';
import { runCli, spawnCli, writeConfig } from '../support/cli.ts';
import { ContainerLogWriter } from '../support/log-writer.ts';
import { scratch } from '../support/scratch.ts';
import { cri } from './rig.ts';

function linesIn(directory: string) {
  return globSync('**/*.gz', { cwd: directory, absolute: true })
    .flatMap((path) => gunzipSync(readFileSync(path)).toString().split('\n').slice(0, -1))
    .sort();
}

test.for(['memory', 'filesystem'])(
  'through kills and rotations, a prompt output and a slow one with a %s buffer get each line once',
  async (type) => {
    const root = scratch();
    const writer = new ContainerLogWriter({
      root,
      namespace: 'shop',
      pod: 'web',
      uid: 'uid1',
      container: 'app',
    });
    const output = (name: string) => ({ type: 'file', name, path: `${root}/${name}`, format: 'raw' });
    const config = writeConfig(root, {
      inputs: [{ type: 'tail', paths: [writer.path], poll_interval: '10ms', unfinished_timeout: '1h' }],
      outputs: [
        { ...output('prompt'), flush_interval: '100ms' },
        { ...output('slow'), flush_interval: '1h', buffer: { type } },
      ],
    });
    const lines: string[] = [];
    for (const round of [1, 2, 3]) {
      const agent = spawnCli(['run', '-c', config]);
      writer.writeBytes(Buffer.from(cri(`${round} begun`, 'P', 'stderr') + cri(`${round} whole`)));
      await expect.poll(() => linesIn(`${root}/prompt`)).toContain(`${round} whole`);
      await agent.kill('SIGKILL');
      writer.rotate();
      writer.writeLine(' and ended', 'stderr');
      lines.push(`${round} begun and ended`, `${round} whole`);
    }
    writer.close();
    expect(await runCli(['run', '-c', config, '--once'])).toMatchObject({ status: 0 });
    expect(linesIn(`${root}/prompt`)).toEqual(lines);
    expect(linesIn(`${root}/slow`)).toEqual(lines);
  },
);
