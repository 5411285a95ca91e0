// Log lines, file names and servers' messages are shown to operators, and must not command their terminal.

function escapeControl(control: string): string {
  return `\\u${control.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** For text that must also stay on one line. */
export function harmless(text: string): string {
  return text.replace(/\p{Cc}/gu, escapeControl);
}

export function printableLines(lines: Buffer | string): string {
  return lines
    .toString()
    .replaceAll('\r\n', '\n')
    .replace(/[^\P{Cc}\t\n]/gu, escapeControl);
}
