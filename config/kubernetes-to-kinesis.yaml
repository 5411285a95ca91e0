# yaml-language-server: $schema=schema.json
# Every container on a Kubernetes node, to Kinesis. Credentials come from the AWS SDK's standard chain.
data_dir: /var/lib/tailrace

http:
  listen: 127.0.0.1:2020

inputs:
  - type: tail
    paths: ['/var/log/pods/*/*/*.log']
    # The agent's own pod, so that its error messages cannot feed back into it.
    exclude: ['/var/log/pods/*_tailrace-*/**']

outputs:
  - type: kinesis
    stream: ${LOG_STREAM:-logs}
    region: ${AWS_REGION:-us-east-1}
    # Each record is a gzip batch of one container's JSON lines. `line` and `kpl` suit existing consumers.
    framing: gzip
