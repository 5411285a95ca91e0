// A module of its own, so that the bundle takes this one provider and loads it only when a role is configured.
export { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
