import { Random } from './random.ts';

export interface LineOptions {
  seed: number;
  /** `json` by default. */
  style?: 'json' | 'text';
  /** The length that lines vary around, from 80 bytes up; 211 by default. */
  lengthBytes?: number;
  /** `unicode` adds 2- to 4-byte characters; `escapes` adds quotes, backslashes, tabs and colour codes. */
  alphabet?: 'ascii' | 'unicode' | 'escapes';
}

/** Gives the line with that number, without a newline. The same arguments always give the same line. */
export type LineGenerator = (lineNumber: number, lengthBytes?: number) => string;

type Field = (random: Random) => string;
type Alphabet = NonNullable<LineOptions['alphabet']>;

const LEVELS = ['info', 'info', 'info', 'info', 'info', 'debug', 'debug', 'warn'];
const METHODS = ['GET', 'GET', 'GET', 'GET', 'POST', 'POST', 'PUT', 'DELETE'];
const STATUSES = [200, 200, 200, 200, 200, 200, 200, 201, 204, 304, 404, 500];
const RESOURCES = ['orders', 'users', 'carts', 'products', 'invoices', 'sessions', 'payments', 'reviews'];
const LAYERS = ['Controller', 'Service', 'Repository', 'Client', 'Cache', 'Validator'];
const VERBS = ['handle', 'load', 'save', 'resolve', 'authorize', 'render', 'retry', 'commit'];
const MESSAGES: Record<Alphabet, string[]> = {
  ascii: ['request completed', 'request completed', 'served from cache', 'upstream responded'],
  unicode: ['requête terminée', 'запрос выполнен', 'リクエスト完了', 'shipped 🚚📦', 'Größe geändert'],
  escapes: ['said "no" to "it"', 'C:\\data\\in\\"a b"', 'col1\tcol2\tcol3', '\u001b[32mok\u001b[0m'],
};

/** Roughly half a field, so that lines end up on either side of the target length. */
const LENGTH_SLACK_BYTES = 12;

/** Creates a generator of numbered lines like a web service's: ids, paths and timings around fixed text. */
export function createLineGenerator(options: LineOptions): LineGenerator {
  const { seed, style = 'json', lengthBytes: usualLengthBytes = 211, alphabet = 'ascii' } = options;
  const isJson = style === 'json';
  const messages = MESSAGES[alphabet].map((text) => (isJson ? JSON.stringify(text).slice(1, -1) : text));
  const fields = requestFields(isJson, messages);
  const stackFrame = stackFrameField(alphabet === 'ascii' ? [] : messages);
  const [stackOpening, stackClosing] = isJson ? [',"stack":"', '"'] : [' stack:', ''];
  const byteLength =
    alphabet === 'unicode' ? (text: string) => Buffer.byteLength(text) : (text: string) => text.length;
  const random = new Random(seed);

  return (lineNumber, lengthBytes = usualLengthBytes) => {
    random.reseed(seed, lineNumber);
    let line = isJson ? `{"seq":${lineNumber}` : `seq=${lineNumber}`;
    let missingBytes = lengthBytes - LENGTH_SLACK_BYTES - line.length;
    const append = (text: string): void => {
      line += text;
      missingBytes -= byteLength(text);
    };
    for (let index = 0; index < fields.length && missingBytes > 0; index++) append(fields[index]!(random));
    if (missingBytes > 0) {
      append(stackOpening);
      while (missingBytes > 0) append(stackFrame(random));
      append(stackClosing);
    }
    return isJson ? `${line}}` : line;
  };
}

/** The number that a generated line starts with, or undefined for any other text. */
export function lineNumberOf(line: string): number | undefined {
  const digits = /^(?:\{"seq":|seq=)(\d+)/.exec(line)?.[1];
  return digits === undefined ? undefined : Number(digits);
}

function requestFields(isJson: boolean, messages: string[]): Field[] {
  const field = (name: string, quote: string, value: (random: Random) => string | number): Field => {
    const [before, after] = isJson ? [`,"${name}":${quote}`, quote] : [` ${name}=`, ''];
    return (random) => before + value(random) + after;
  };
  return [
    field('level', '"', (random) => random.pick(LEVELS)),
    field('msg', '"', (random) => random.pick(messages)),
    field('method', '"', (random) => random.pick(METHODS)),
    field('path', '"', (random) => `/api/v1/${random.pick(RESOURCES)}/${random.below(100_000)}`),
    field('status', '', (random) => random.pick(STATUSES)),
    field('duration_ms', '', (random) => `${random.below(1 + random.below(400))}.${1 + random.below(9)}`),
    field('trace_id', '"', (random) => random.hex(16)),
    field('user', '"', (random) => `u-${random.below(5000)}`),
    field('region', '"', () => 'eu-west-1'),
    field('remote_addr', '"', (random) => `10.2.${random.below(8)}.${random.below(256)}`),
    field('bytes_out', '', (random) => random.below(40_000)),
  ];
}

function stackFrameField(remarks: string[]): Field {
  return (random) => {
    const layer = random.pick(LAYERS);
    const frame = ` at shop.${random.pick(RESOURCES)}.${layer}.${random.pick(VERBS)}(${layer}.java:${random.below(900)})`;
    return remarks.length === 0 ? frame : `${frame} ${random.pick(remarks)}`;
  };
}
