# yaml-language-server: $schema=schema.json
# Several inputs and outputs, connected by tag.
inputs:
  - type: tail
    paths: ['/var/log/pods/*/*/*.log']
  - type: tail
    paths: ['/var/log/nginx/*.log']
    tag: nginx

filters:
  - type: grep
    match: kube.*
    exclude: { log: 'GET /healthz' }

outputs:
  - type: s3
    name: archive
    bucket: ${LOG_BUCKET}
    buffer: { max_size: 4GiB, max_source_size: 512MiB }
  - type: s3
    name: payments
    match: kube.payments.*
    bucket: ${PAYMENTS_BUCKET}
    kms_key_id: alias/payments-logs
  - type: file
    match: nginx
    path: /srv/logs
    format: raw
    key: nginx/{date}/{id}{extension}
