# Push from a folder that holds the Linux osb-proxy binary and a brokers/ folder:
#   cf push --vars-file secrets.yml
applications:
  - name: osb-proxy
    buildpacks: [binary_buildpack]
    command: ./osb-proxy serve
    instances: 2
    memory: 256M
    health-check-type: port
    services: [osb-proxy-db] # PostgreSQL, for the records.
    env:
      OSB_PROXY_CONFIG: brokers
      OSB_PROXY_KEY: ((fingerprint-key))
      OSB_PROXY_DRAIN_TIMEOUT: 9s # Cloud Foundry kills an app 10 s after SIGTERM.
      GOMEMLIMIT: 200MiB
