import { errorCode, errorMessage, RetryableError } from 'tailrace/plugin';

const CHECK_KEYS = 'Check the access key and secret that the agent is given';
const RENEW = 'Renew the credentials; they are read again before the next attempt';

const CREDENTIAL_REMEDIES: Record<string, string> = {
  CredentialsProviderError:
    'Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give the pod or instance an IAM role',
  InvalidAccessKeyId: CHECK_KEYS,
  InvalidClientTokenId: CHECK_KEYS,
  SignatureDoesNotMatch: CHECK_KEYS,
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
export function protocolFailure(error: Error): RetryableError | undefined {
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
