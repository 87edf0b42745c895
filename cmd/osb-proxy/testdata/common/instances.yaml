apiVersion: v1
items:
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ServiceInstance
  metadata: {name: ready, namespace: shop}
  spec:
    externalID: id-ready
    clusterServiceClassExternalName: azure-postgresql-9-6
    clusterServicePlanExternalName: basic
    parameters: {location: eastus, resourceGroup: shop}
    parametersFrom: [{secretKeyRef: {name: admin, key: json}}]
  status:
    reconciledGeneration: 1
    conditions: [{type: Ready, status: "True"}]
    externalProperties:
      clusterServicePlanExternalID: 09b398f8-f3c1-49ae-b726-459444e22460
      clusterServicePlanExternalName: basic
      parameters: {location: eastus, resourceGroup: shop, adminAccountSettings: <redacted>}
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ServiceInstance
  metadata: {name: namespaced, namespace: shop}
  spec:
    externalID: id-namespaced
    serviceClassExternalName: azure-postgresql-9-6
    servicePlanExternalName: basic
    updateRequests: 4
    parameters: {location: eastus, resourceGroup: "it's $(new)", sslEnforcement: enabled}
  status:
    reconciledGeneration: 3
    conditions:
    - type: Failed
      status: "True"
      reason: UpdateInstanceCallFailed
      message: 'Status: 400; ErrorMessage: ValidationError; Description: The value provided for location is invalid: unrecognized field'
    externalProperties:
      servicePlanExternalID: 09b398f8-f3c1-49ae-b726-459444e22460
      servicePlanExternalName: basic
      parameters: {location: eastus, resourceGroup: "it's $(old)"}
- apiVersion: servicecatalog.k8s.io/v1beta1
  kind: ServiceInstance
  metadata: {name: stillborn, namespace: shop}
  spec: {externalID: id-stillborn, clusterServiceClassExternalName: azure-postgresql-9-6, clusterServicePlanExternalName: basic}
  status:
    conditions: [{type: Failed, status: "True", reason: ProvisionCallFailed, message: 'Status: 400'}]
kind: List
