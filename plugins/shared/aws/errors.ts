import { errorCode, errorMessage, RetryableError } from 'tailrace/plugin';

const CHECK_KEYS = 'Check the access key and secret that the agent is given';
const RENEW = 'Renew the credentials; they are read again before the next attempt';

const CREDENTIAL_REMEDIES: Record<string, string> = {
  CredentialsProviderError:
    'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give the pod or instance an IAM role',
  InvalidAccessKeyId: CHECK_KEYS,
  InvalidClientTokenId: CHECK_KEYS,
  SignatureDoesNotMatch: CHECK_KEYS,
  UnrecognizedClientException: CHECK_KEYS,
  InvalidSignatureException: `${CHECK_KEYS}, and the machine's clock`,
  ExpiredToken: RENEW,
  ExpiredTokenException: RENEW,
  InvalidToken: RENEW,
  InvalidTokenId: RENEW,
  TokenRefreshRequired: RENEW,
};

/** The service's own text is left out, since it may quote the credentials that it rejects. */
export function credentialFailure(error: Error): RetryableError | undefined {
  if (errorCode(error) === 'ERR_INVALID_CHAR' && /x-amz-security-token|authorization/i.test(error.message)) {
    return new RetryableError(
      'the AWS session token or access key id holds a character that cannot be sent',
      'Remove the newline or other control character, which is usually at its end',
    );
  }
  const remedy = CREDENTIAL_REMEDIES[error.name];
  if (!remedy) return undefined;
  const cause =
    error.name === 'CredentialsProviderError'
      ? 'no AWS credentials were found'
      : `AWS rejected the credentials (${error.name})`;
  return new RetryableError(cause, remedy);
}

/** OpenSSL's own words for an answer in plain HTTP name only its source files. */
function protocolFailure(error: Error): RetryableError | undefined {
  if (!/wrong version number|packet length too long/.test(errorMessage(error))) return undefined;
  return new RetryableError(
    'the endpoint does not answer in TLS',
    'Check its port, or use http:// if it serves plain HTTP',
  );
}

/** The first line of an SDK error, with its name where that adds something. */
export function describeAwsError(error: Error): string {
  const message = errorMessage(error).split('\n')[0]!.replace(/\.$/, '');
  return ['Error', 'AggregateError'].includes(error.name) ? message : `${error.name}: ${message}`;
}

export function isAccessDenied(error: Error): boolean {
  return ['AccessDenied', 'AccessDeniedException'].includes(error.name);
}

/** For the failures that all services share. `permission` is the action and resource that the call needs. */
export function explainAwsError(
  error: Error,
  permission: string,
  roleArn: string | undefined,
): RetryableError {
  const known = credentialFailure(error) ?? protocolFailure(error);
  if (known) return known;
  const cause = describeAwsError(error);
  if (isAccessDenied(error)) {
    const assume = roleArn ? `, and sts:AssumeRole on ${roleArn}` : '';
    return new RetryableError(cause, `Allow the agent ${permission}${assume}`);
  }
  const { $metadata } = error as { $metadata?: { httpStatusCode?: number } };
  const unreachable = $metadata?.httpStatusCode === undefined && errorCode(error) !== undefined;
  return new RetryableError(
    cause,
    unreachable ? 'Check the endpoint, the region and the network' : undefined,
  );
}
