/** `cri` is containerd's flavour. */
export type LogFormat = 'cri' | 'cri-o' | 'docker' | 'plain';
export type Stream = 'stdout' | 'stderr';

export interface FrameOptions {
  /** `cri` by default. */
  format?: LogFormat;
  /** `stdout` by default. */
  stream?: Stream;
  /** Now by default. A fraction gives the digits below the millisecond. */
  timeMs?: number;
}

const PIECE_BYTES = { cri: 16_384, 'cri-o': 8192, docker: 16_384 };
const MAX_UTF8_BYTES_PER_CODE_UNIT = 3;
const NEWLINE = Buffer.from('\n');

/** The bytes that a container runtime appends to its log file for one application line. */
export function frameLine(line: string, options: FrameOptions = {}): Buffer {
  const pieces = framePieces(line, options);
  return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
}

/** The same as separate file lines, between which a caller can rotate or write to the other stream. */
export function framePieces(line: string, options: FrameOptions = {}): Buffer[] {
  const { format = 'cri', stream = 'stdout', timeMs = performance.timeOrigin + performance.now() } = options;
  if (format === 'plain') return [Buffer.from(`${line}\n`)];

  const time = formatTime(timeMs, format);
  const pieceBytes = PIECE_BYTES[format];
  const isShort = line.length * MAX_UTF8_BYTES_PER_CODE_UNIT <= pieceBytes;
  if (format === 'docker') {
    const texts = isShort ? [line] : cut(line, pieceBytes, 'between characters').map(String);
    return texts.map((text, index) => {
      const log = index === texts.length - 1 ? `${text}\n` : text;
      return Buffer.from(`{"log":${JSON.stringify(log)},"stream":"${stream}","time":"${time}"}\n`);
    });
  }
  if (isShort) return [Buffer.from(`${time} ${stream} F ${line}\n`)];
  return cut(line, pieceBytes, 'anywhere').map((piece, index, pieces) => {
    const tag = index === pieces.length - 1 ? 'F' : 'P';
    return Buffer.concat([Buffer.from(`${time} ${stream} ${tag} `), piece, NEWLINE]);
  });
}

/** Docker replaces a character that it cuts, so its pieces are cut between characters to stay comparable. */
function cut(line: string, pieceBytes: number, where: 'anywhere' | 'between characters'): Buffer[] {
  const bytes = Buffer.from(line);
  const pieces: Buffer[] = [];
  for (let start = 0; start < bytes.length;) {
    let end = Math.min(start + pieceBytes, bytes.length);
    while (where === 'between characters' && isContinuationByte(bytes[end])) end--;
    pieces.push(bytes.subarray(start, end));
    start = end;
  }
  return pieces;
}

function isContinuationByte(byte: number | undefined): boolean {
  return byte !== undefined && (byte & 0xc0) === 0x80;
}

// Formatting a Date costs more than the rest of a line's framing, and the second rarely changes.
let lastSecond = { epochSeconds: NaN, text: '' };

function formatTime(timeMs: number, format: LogFormat): string {
  const epochSeconds = Math.floor(timeMs / 1000);
  if (epochSeconds !== lastSecond.epochSeconds) {
    lastSecond = { epochSeconds, text: new Date(epochSeconds * 1000).toISOString().slice(0, 19) };
  }
  const nanoseconds = String(Math.floor((timeMs - epochSeconds * 1000) * 1e6)).padStart(9, '0');
  if (format === 'cri-o') return `${lastSecond.text}.${nanoseconds}+00:00`;
  // Go's RFC3339Nano drops trailing zeros, and the point with them.
  const fraction = nanoseconds.endsWith('0') ? `.${nanoseconds}`.replace(/\.?0+$/, '') : `.${nanoseconds}`;
  return `${lastSecond.text}${fraction}Z`;
}
