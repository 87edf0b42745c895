apiVersion: v2
name: osb-proxy
description: A reverse proxy that gets updates past strict Open Service Brokers
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.20.0-0"
keywords: [open-service-broker, service-catalog]
