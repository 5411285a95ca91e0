import { httpUrl, text, type OptionsOf } from 'tailrace/plugin';

export const awsOptions = {
  region: text()
    .regex(/^[a-z0-9-]+$/i, 'must be a region name, such as us-east-1')
    .toLowerCase()
    .optional()
    .describe('By default from `AWS_REGION` or the AWS profile, and otherwise us-east-1.'),
  endpoint: httpUrl()
    .optional()
    .describe('A compatible service. By default from `AWS_ENDPOINT_URL`, if set.'),
  role_arn: text()
    .regex(/^arn:[\w-]+:iam::\w*:role\/\S+$/, 'must look like arn:aws:iam::123456789012:role/name')
    .optional()
    .describe('A role to assume with the credentials from the standard chain.'),
  external_id: text().optional().describe('The external id that the role requires.'),
};

export type AwsOptions = OptionsOf<typeof awsOptions>;
