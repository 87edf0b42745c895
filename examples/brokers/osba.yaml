# yaml-language-server: $schema=../../docs/broker.schema.json
#
# Open Service Broker for Azure. Its catalog says which parameters are provision-only, and the
# platform's credentials pass through, so nothing more is needed.
name: azure
url: https://osba.osba.svc
mount: /azure # Register <proxy>/azure as the broker's URL.
