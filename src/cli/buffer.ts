import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { inflateBlock } from '../buffer/block.ts';
import { blocksOf, createdAtMs, summarise } from '../buffer/chunk-format.ts';
import {
  listChunkFiles,
  queueForReplay,
  readChunkFile,
  reasonOf,
  type ChunkFile,
} from '../buffer/inventory.ts';
import { AREAS } from '../buffer/layout.ts';
import { errorCode, UserError } from '../errors.ts';
import { encodingNamed } from '../records/encodings.ts';
import { checkFormat } from '../storage/data-directory.ts';
import { harmless, printableLines } from '../terminal.ts';
import { formatBytes, formatCount, formatTable } from './format.ts';

const NAME_THE_RUN = 'Give the -c FILE, --data-dir DIR, or --to URL and --format that the agent ran with.';

export interface Selection {
  readonly dataDirectory: string;
  /** Chunk ids or their beginnings; none means all. */
  readonly ids: readonly string[];
  readonly output?: string;
}

function select({ dataDirectory, ids, output }: Selection): ChunkFile[] {
  checkFormat(dataDirectory);
  const buffers = join(dataDirectory, AREAS.waiting);
  if (!existsSync(buffers)) {
    throw new UserError(
      `${dataDirectory} ${existsSync(dataDirectory) ? 'is no data_dir' : 'does not exist'}. ${NAME_THE_RUN}`,
    );
  }
  const outputs = readdirSync(buffers);
  if (output !== undefined && !outputs.includes(output))
    throw new UserError(`no output is named "${output}"; ${dataDirectory} has ${outputs.join(', ')}`);
  const files = listChunkFiles(dataDirectory).filter(
    (file) => output === undefined || file.output === output,
  );
  const unknown = ids.find((id) => !files.some((file) => file.id.startsWith(id)));
  if (unknown !== undefined)
    throw new UserError(`no chunk has the id ${unknown}; "tailrace buffer ls" lists them`);
  return files.filter((file) => ids.length === 0 || ids.some((id) => file.id.startsWith(id)));
}

async function print(pieces: Iterable<Buffer | string>): Promise<void> {
  await pipeline(Readable.from(pieces), process.stdout, { end: false }).catch((error: unknown) => {
    // A reader such as `head` may stop early.
    if (errorCode(error) !== 'EPIPE') throw error;
  });
}

export async function listChunks(selection: Selection, json: boolean): Promise<number> {
  const chunks = select(selection).flatMap((file) => {
    const content = readChunkFile(file);
    if (!content) return [];
    return {
      id: file.id,
      output: file.output,
      state: file.sealed ? file.area : 'open',
      created: new Date(createdAtMs(file.id)).toISOString(),
      records: file.sealed ? file.records : summarise(file.id, blocksOf(content.frames)).records,
      bytes: content.storedBytes,
      source: content.frames[0]?.meta.source.tag,
      reason: reasonOf(file),
    };
  });
  const rows = chunks.map(({ id, output, state, created, records, bytes, source = '?', reason = '' }) =>
    [id, output, state, `${created.slice(0, 19)}Z`, String(records), formatBytes(bytes), source, reason].map(
      harmless,
    ),
  );
  if (json) await print(chunks.map((chunk) => `${JSON.stringify(chunk)}\n`));
  else if (rows.length === 0)
    await print([`No chunk is waiting or set aside in ${harmless(selection.dataDirectory)}.\n`]);
  else
    await print([
      formatTable([['ID', 'OUTPUT', 'STATE', 'CREATED', 'RECORDS', 'SIZE', 'SOURCE', 'REASON'], ...rows]),
    ]);
  return 0;
}

function missingRecords(file: ChunkFile, content: ReturnType<typeof readChunkFile>): number {
  return content && file.sealed ? file.records - summarise(file.id, blocksOf(content.frames)).records : 0;
}

export async function printChunks(selection: Selection): Promise<number> {
  let status = 0;
  function* records(): Generator<Buffer | string> {
    for (const file of select(selection)) {
      const content = readChunkFile(file);
      const { asLines } = encodingNamed(content?.frames[0]?.meta.encoding ?? '');
      for (const block of blocksOf(content?.frames ?? [])) {
        const lines = asLines?.(inflateBlock(block)) ?? inflateBlock(block);
        yield process.stdout.isTTY ? printableLines(lines) : lines;
      }
      const missing = missingRecords(file, content);
      if (missing === 0) continue;
      console.error(`${file.id}: ${formatCount(missing, 'damaged record')} could not be printed`);
      status = 1;
    }
  }
  await print(records());
  return status;
}

export function replayChunks(selection: Selection): number {
  let queued = 0;
  let skipped = 0;
  for (const file of select(selection).filter(({ area }) => area === 'set-aside')) {
    if (missingRecords(file, readChunkFile(file)) > 0) {
      console.error(
        `${file.id} is damaged, and what could be verified of it has shipped. Delete it from ${file.directory}`,
      );
      skipped++;
    } else {
      queueForReplay(selection.dataDirectory, file);
      queued++;
    }
  }
  console.log(
    `Queued ${formatCount(queued, 'chunk')}. The agent sends them within seconds, or at its next start.`,
  );
  return skipped > 0 ? 1 : 0;
}
