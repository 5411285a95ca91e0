# yaml-language-server: $schema=schema.json
# A node that sends its containers' logs to the aggregators of aggregator.yaml.
inputs:
  - type: tail
    paths: ['/var/log/pods/*/*/*.log']

outputs:
  - type: forward
    # A headless Service gives one address for each replica, and each gets a share.
    servers: ['${AGGREGATOR:-127.0.0.1}:24224']
    shared_key: ${FORWARD_KEY}
    # The key proves who sends. To hide the logs as well:
    # tls: { ca_file: /etc/tailrace/ca.crt }
