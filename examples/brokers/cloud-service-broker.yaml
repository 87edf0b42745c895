# yaml-language-server: $schema=../../docs/broker.schema.json
#
# cloud-service-broker publishes no schemas unless GSB_COMPATIBILITY_ENABLE_CATALOG_SCHEMAS=true.
# With that set, the proxy reads its prohibitUpdate markers; without it, list the parameters here.
name: aws
url: https://csb.example.com
mount: /aws
mode: observe # Log what would happen. Remove this line to act on it.
parameters:
  rules:
    - service: csb-aws-postgresql
      provision_only: [instance_name, db_name, region, admin_username]
    - service: csb-aws-s3-bucket
      provision_only: [bucket_name, region]
retry:
  window: 8s # Service Manager waits 10 s for an answer.
