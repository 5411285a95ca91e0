export type Environment = Readonly<Record<string, string | undefined>>;

const REFERENCE = /\$\$\{|\$\{([^}]*)(\}?)/g;

/**
 * Replaces `${NAME}` and `${NAME:-default}` in one value; `$${` is a literal `${`.
 * It runs after the YAML is parsed, so whatever a variable holds stays text.
 */
export function expandVariables(
  written: string,
  environment: Environment,
  report: (cause: string) => void,
): string {
  return written.replace(REFERENCE, (reference, inside?: string, closingBrace?: string) => {
    if (inside === undefined) return '${';
    const [, name, fallback] = /^([A-Za-z_]\w*)(?::-(.*))?$/s.exec(inside) ?? [];
    if (name === undefined || !closingBrace) {
      report('has a "${" that is not ${NAME} or ${NAME:-default}; write "$${" for the text itself');
      return reference;
    }
    const value = Object.hasOwn(environment, name) ? environment[name] : undefined;
    if (fallback !== undefined) return value || fallback;
    if (value === undefined) report(`needs the environment variable ${name}, which is not set`);
    // An empty value counts as absent, so the option's default would silently take its place.
    if (value === '' && reference === written) {
      report(`needs the environment variable ${name}, which is empty; write \${${name}:-} if it is optional`);
      return reference;
    }
    return value ?? reference;
  });
}
