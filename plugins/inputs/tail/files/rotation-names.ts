const DATE = String.raw`(?:19|20)\d\d-?(?:0[1-9]|1[0-2])-?[0-3]\d(?:[T_.-]?\d[\d:._-]{0,20})?Z?`;
const ENDING = String.raw`(?<compression>\.(?:gz|bz2|xz|zst|lz4|zip))?(?<temporary>\.tmp)?$`;

const SCHEMES = [
  // Docker and logrotate: app.log.1. The kubelet and logrotate's dateext: 0.log.20270104-101500, app.log-20270104.
  new RegExp(String.raw`^(?<stem>.+?)(?:\.(?<number>\d{1,4})|[._-](?<date>${DATE}|\d{10}))${ENDING}`),
  // dateext with `extension`, and many logging libraries: app-20270104.log.
  new RegExp(String.raw`^(?<stem>.+?)[._-](?<date>${DATE})(?<extension>\.[a-z]+)${ENDING}`),
  new RegExp(String.raw`^(?<stem>.+?)(?=\.(?:gz|bz2|xz|zst|lz4|zip))${ENDING}`),
];

// logrotate's `extension` and `addextension`: app.1.log.
const NUMBERED = new RegExp(
  String.raw`^(?<stem>.+?)\.(?<number>\d{1,3})(?<extension>\.(?!(?:gz|bz2|xz|zst|lz4|zip|tmp)$)[a-z]+)${ENDING}`,
);

export interface RotatedName {
  readonly name: string;
  /** The name of the file that it would have been rotated from. */
  readonly liveName: string;
  /** The same for a generation's plain and compressed forms. */
  readonly stamp: string;
  readonly number: number | undefined;
  readonly compressed: boolean;
  readonly temporary: boolean;
  /** The stamp comes before the extension, as it also does for files that are written under a date. */
  readonly infix: boolean;
}

/** A name like app.1.log, which is as likely to be a log of its own as a rotation of app.log. */
export function parseNumberedName(name: string): RotatedName | undefined {
  return parseRotatedName(name, [NUMBERED]);
}

export function parseRotatedName(
  name: string,
  schemes: readonly RegExp[] = SCHEMES,
): RotatedName | undefined {
  for (const scheme of schemes) {
    const { stem, number, date, extension, compression, temporary } = scheme.exec(name)?.groups ?? {};
    if (stem === undefined) continue;
    return {
      name,
      liveName: stem + (extension ?? ''),
      stamp: number ?? date ?? '',
      number: number === undefined ? undefined : Number(number),
      compressed: compression !== undefined,
      temporary: temporary !== undefined,
      infix: extension !== undefined,
    };
  }
  return undefined;
}

/** Leaves out archives that are still being written: temporary ones, and those whose plain form remains. */
export function finishedGenerations(names: readonly RotatedName[]): RotatedName[] {
  const plainStamps = new Set(
    names.filter((name) => !name.compressed && !name.temporary).map(({ stamp }) => stamp),
  );
  return names.filter((name) => !name.temporary && !(name.compressed && plainStamps.has(name.stamp)));
}

/** Orders 2.log before 10.log. */
export function compareNaturally(a: string, b: string): number {
  const [paddedA, paddedB] = [a, b].map((text) => text.replace(/\d+/g, (digits) => digits.padStart(20, '0')));
  return paddedA! < paddedB! ? -1 : Number(paddedA !== paddedB);
}

const CLEARLY_LATER_MS = 1000;

/**
 * Names decide, because compressing a file can change its time. Higher numbers are older, unless the
 * times of like files all say otherwise (Log4j counts upwards). Only mixed schemes are ordered by time.
 */
export function oldestFirst<File extends { name: RotatedName; mtimeMs: number }>(
  files: readonly File[],
): File[] {
  const byStamp = files.toSorted((a, b) => compareNaturally(a.name.stamp, b.name.stamp));
  const numbered = files.filter(({ name }) => name.number !== undefined).length;
  if (numbered === 0) return byStamp;
  if (numbered < files.length) return byStamp.reverse().sort((a, b) => a.mtimeMs - b.mtimeMs);
  const stepsMs = byStamp.flatMap((file, index) => {
    const lower = byStamp[index - 1];
    return lower?.name.compressed === file.name.compressed ? [file.mtimeMs - lower.mtimeMs] : [];
  });
  return stepsMs.length > 0 && stepsMs.every((stepMs) => stepMs > CLEARLY_LATER_MS)
    ? byStamp
    : byStamp.reverse();
}
