name: oauth2
url: https://broker.example.com
profile: generic
parameters: {on_unverified: refuse}
auth:
  clients: [{token_env: BROKER_SECRET}]
  broker:
    oauth2: {token_url: "https://broker.example.com/token", client_id: proxy, client_secret_env: BROKER_SECRET, scopes: [broker]}
