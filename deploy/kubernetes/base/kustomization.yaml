# Three replicas that read their models from the claim `inferry-models`. See docs/guides/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [deployment.yaml, services.yaml, disruption-budget.yaml]
labels:
  - pairs: {app.kubernetes.io/name: inferry}
    includeSelectors: true
