import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import { loadConfig, NODE_REGION_CONFIG_FILE_OPTIONS, NODE_REGION_CONFIG_OPTIONS } from '@smithy/core/config';
import type { AwsOptions } from './options.ts';

// The warning concerns future SDK releases; ours is bundled and tested on this version of Node.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';

const FALLBACK_REGION = 'us-east-1';
/** Shorter than the time after which S3 closes an idle connection, so that a closed one is rarely reused. */
const IDLE_CONNECTION_MS = 15_000;

type Credentials = ReturnType<typeof import('./assume-role.ts').fromTemporaryCredentials>;

export interface ClientConfig {
  region: string;
  endpoint: string | undefined;
  credentials: Credentials | undefined;
  maxAttempts: number;
  ignoreCache: boolean;
  cacheMiddleware: boolean;
  requestHandler: { httpAgent: HttpAgent; httpsAgent: HttpsAgent };
}

/** Connections and settings that outlive any one SDK client, which is replaced to get fresh credentials. */
export class AwsConnection {
  region: string | undefined;
  private readonly options: AwsOptions;
  private readonly agents = {
    httpAgent: new HttpAgent({ keepAlive: true, timeout: IDLE_CONNECTION_MS }),
    httpsAgent: new HttpsAgent({ keepAlive: true, timeout: IDLE_CONNECTION_MS }),
  };

  constructor(options: AwsOptions) {
    this.options = options;
    this.region = options.region;
  }

  async clientConfig(): Promise<ClientConfig> {
    this.region ??= await loadConfig(
      { ...NODE_REGION_CONFIG_OPTIONS, default: process.env.AWS_DEFAULT_REGION || FALLBACK_REGION },
      NODE_REGION_CONFIG_FILE_OPTIONS,
    )();
    return {
      region: this.region,
      endpoint: this.options.endpoint,
      credentials: await this.roleCredentials(this.region),
      // The engine retries, with jitter and one probe at a time.
      maxAttempts: 1,
      // Otherwise a credentials file is read once per process, and a renewed token is never seen.
      ignoreCache: true,
      cacheMiddleware: true,
      requestHandler: this.agents,
    };
  }

  close(): void {
    this.agents.httpAgent.destroy();
    this.agents.httpsAgent.destroy();
  }

  private async roleCredentials(region: string): Promise<Credentials | undefined> {
    const { role_arn: RoleArn, external_id: ExternalId } = this.options;
    if (!RoleArn) return undefined;
    const { fromTemporaryCredentials } = await import('./assume-role.ts');
    return fromTemporaryCredentials({
      params: { RoleArn, ExternalId, RoleSessionName: 'tailrace' },
      clientConfig: { region, ignoreCache: true } as { region: string },
    });
  }
}
