# What a Helm chart would render. In a cluster the Service selects the operator's Pods; this one leads to the API
# server's own machine.
apiVersion: v1
kind: Service
metadata:
  name: replica-policy
  namespace: default
spec:
  type: ExternalName
  externalName: localhost
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: replica-policy
webhooks:
  - name: replica-policy.example.com
    clientConfig:
      service:
        name: replica-policy
        namespace: default
        path: /
        port: 9443
      caBundle: CA_BUNDLE
    rules:
      - apiGroups: ['*']
        apiVersions: ['*']
        operations: [UPDATE]
        resources: [deployments]
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
