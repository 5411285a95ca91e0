# yaml-language-server: $schema=schema.json
# A Docker host's containers, as the applications wrote them, to an S3-compatible store.
inputs:
  - type: tail
    paths: ['/var/lib/docker/containers/*/*-json.log']

outputs:
  - type: s3
    bucket: ${LOG_BUCKET:-logs}
    endpoint: ${S3_ENDPOINT:-http://127.0.0.1:9000}
    format: raw
