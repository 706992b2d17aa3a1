{{- define "modelyard.workerContainer" -}}
args:
  - worker
  - --pulse-file=/tmp/pulse
  - --concurrency={{ .concurrency }}
  {{- with .providers }}
  - --providers={{ join "," . }}
  {{- end }}
  {{- with .owner }}
  - {{ printf "--owner=%s" . | quote }}
  {{- end }}
  {{- if .share }}
  - --share
  {{- end }}
  {{- range .repos }}
  - {{ printf "--repo=%s" . | quote }}
  {{- end }}
{{- with .keysSecret }}
envFrom:
  - secretRef: { name: {{ quote . }} }
{{- end }}
{{- $pulse := list "sh" "-c" "find /tmp/pulse -mmin -1 | grep -q ." | toJson }}
startupProbe:
  exec: { command: {{ $pulse }} }
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  exec: { command: {{ $pulse }} }
  timeoutSeconds: 5
{{- end }}

{{- $config := fromToml .Values.config }}
{{- with $config.Error }}{{ fail (printf "config is not TOML: %s" .) }}{{ end }}
{{- $drain := dig "timeouts" "drain_s" 300 $config }}
{{- $names := list }}

{{- range .Values.workers }}
{{- if has .name $names }}{{ fail (printf "two pools of workers are named %s" .name) }}{{ end }}
{{- $names = append $names .name }}
{{- $values := mergeOverwrite (deepCopy $.Values.workerDefaults) . }}
{{- /* A run that writes code waits for the host that it began on, whose id is in the home folder. */}}
{{- $keepsHome := or $values.share (ne $values.owner "") }}
{{- if and $values.repos (not $keepsHome) }}{{ fail "a pool with `repos` needs `owner` or `share`" }}{{ end }}
{{- $pool := dict "root" $ "component" (printf "worker-%s" .name) "values" $values "keepsHome" $keepsHome }}
{{- $_ := set $pool "secrets" (list "databaseUrl" "redisUrl") }}
{{- $_ := set $pool "grace" (add (ceil $drain) 30) }}
{{- $_ := set $pool "container" (include "modelyard.workerContainer" $values) }}
---
apiVersion: apps/v1
kind: {{ ternary "StatefulSet" "Deployment" $keepsHome }}
metadata: {{- include "modelyard.metadata" $pool | nindent 2 }}
spec:
  {{- if not $values.autoscaling.enabled }}
  replicas: {{ $values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "modelyard.selector" $pool | nindent 6 }}
  template: {{- include "modelyard.pod" $pool | nindent 4 }}
  {{- if $keepsHome }}
  serviceName: {{ include "modelyard.name" $pool }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ $values.storage.size }} }
  {{- else }}
  # With no spare GPU a new pod cannot start until an old one has gone.
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 1 }
  {{- end }}
---
{{ include "modelyard.disruptionBudget" $pool }}
{{- if $values.autoscaling.enabled }}
---
{{ include "modelyard.autoscaler" $pool }}
{{- end }}
{{- end }}
