name: aws
url: https://csb.example.com
mount: /aws
mode: observe
parameters:
  rules:
    - service: csb-aws-postgresql
      provision_only: [instance_name, db_name, region, admin_username]
    - service: csb-aws-s3-bucket
      provision_only: [bucket_name, region]
retry:
  window: 8s
