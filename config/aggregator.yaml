# yaml-language-server: $schema=schema.json
# Takes logs from the nodes of forwarder.yaml, or from Fluent Bit and Fluentd, and writes them to S3.
# data_dir holds acknowledged records until they are delivered, so it needs a persistent volume.
data_dir: ${DATA_DIR:-/var/lib/tailrace-aggregator}

inputs:
  - type: forward
    listen: ${LISTEN_HOST:-127.0.0.1}:24224
    shared_key: ${FORWARD_KEY}
    # tls: { cert_file: /etc/tailrace/tls.crt, key_file: /etc/tailrace/tls.key }

outputs:
  - type: s3
    bucket: ${LOG_BUCKET}
    buffer: { max_size: 10GiB }
