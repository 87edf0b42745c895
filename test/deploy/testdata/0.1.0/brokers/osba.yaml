name: azure
url: https://osba.osba.svc
mount: /azure
