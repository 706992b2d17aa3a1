{{/* One replica of a pool for each `concurrency` steps that its providers have queued or running. */}}
{{- define "modelyard.autoscaler" -}}
{{- if .keepsHome }}{{ fail "a pool with `owner` or `share` cannot autoscale: runs wait for its hosts" }}{{ end }}
{{- $providers := required "a pool that autoscales must list its `providers`" (join "|" .values.providers) }}
{{- $api := include "modelyard.name" (dict "root" .root "component" "api") -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "modelyard.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    name: {{ include "modelyard.name" . }}
  minReplicaCount: {{ .values.autoscaling.minReplicas }}
  maxReplicaCount: {{ .values.autoscaling.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ required "autoscaling needs prometheus.url" .root.Values.prometheus.url | quote }}
        threshold: {{ quote .values.concurrency }}
        # No figures mean a broken scrape, not an idle pool.
        ignoreNullValues: "false"
        # Every replica of the API reports the same steps, hence the max. Ready steps are left out:
        # their user's window holds them back, however many workers there are.
        query: >-
          sum(max by (provider, status) (modelyard_steps{namespace="{{ .root.Release.Namespace }}",
          job="{{ $api }}", provider=~"{{ $providers }}", status=~"queued|running"}))
{{- end }}
