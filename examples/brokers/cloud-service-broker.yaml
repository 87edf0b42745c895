# yaml-language-server: $schema=../../docs/broker.schema.json
#
# cloud-service-broker needs no rules: after it refuses an update, the proxy resends only what has changed.
# With GSB_COMPATIBILITY_ENABLE_CATALOG_SCHEMAS=true at the broker, the proxy also knows beforehand
# which parameters are provision-only.
name: aws
url: https://csb.example.com
mount: /aws
