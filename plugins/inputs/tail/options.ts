import { choice, duration, list, size, text, type OptionsOf } from 'tailrace/plugin';
import { TEXT_ENCODINGS } from './decode/text-encoding.ts';

export const tailOptions = {
  paths: list(text())
    .refine((paths) => paths.length > 0, 'needs at least one path')
    .describe(
      'Files or globs. Name the live files: their rotations are found. A directory means its `**/*.log`.',
    ),
  exclude: list(text())
    .prefault([])
    .describe('Globs to leave out. One without a slash is matched against the file name.'),
  format: choice(['auto', 'cri', 'docker', 'plain'])
    .prefault('auto')
    .describe('`auto` decides for each file.'),
  encoding: choice(TEXT_ENCODINGS).prefault('utf-8').describe('How the files are encoded.'),
  start_at: choice(['beginning', 'end'])
    .prefault('beginning')
    .describe(
      'Where to start in files that predate the first run with these paths. Later files are read whole.',
    ),
  tag: text()
    .optional()
    .describe(
      'Replaces the tag taken from the path; `*` in it stands for that tag. Positions are kept per tag.',
    ),
  max_line_size: size('16B', '16MiB').prefault('1MiB').describe('Longer lines ship in numbered parts.'),
  unfinished_timeout: duration('10ms', '1h')
    .prefault('10s')
    .describe('A line that has not ended ships, marked as partial, after this much silence.'),
  poll_interval: duration('10ms', '10s')
    .prefault('250ms')
    .describe(
      'How often files that are being written are read. Quiet ones are checked six times less often.',
    ),
  max_held_size: size('0B', '16TiB')
    .prefault('4GiB')
    .describe(
      'Unread bytes of deleted files to keep open while paused. Past this, the oldest are dropped and counted.',
    ),
};

export type TailOptions = OptionsOf<typeof tailOptions>;
