# yaml-language-server: $schema=schema.json
# Every container on a Kubernetes node, to S3. Credentials come from the AWS SDK's standard chain.
data_dir: /var/lib/tailrace

http:
  listen: 127.0.0.1:2020

inputs:
  - type: tail
    paths: ['/var/log/pods/*/*/*.log']
    # The agent's own pod, so that its error messages cannot feed back into it.
    exclude: ['/var/log/pods/*_tailrace-*/**']

outputs:
  - type: s3
    bucket: ${LOG_BUCKET}
    region: ${AWS_REGION:-us-east-1}
