brokers:
  azure:
    url: https://osba.osba.svc
