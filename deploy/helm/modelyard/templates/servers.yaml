{{- define "modelyard.serverContainer" -}}
args: {{ concat .command (list "--host" "0.0.0.0" "--port" (toString .port)) | toJson }}
ports:
  - { name: http, containerPort: {{ .port }} }
startupProbe:
  httpGet: { path: {{ .alive }}, port: http }
  periodSeconds: 2
  failureThreshold: 60
livenessProbe:
  httpGet: { path: {{ .alive }}, port: http }
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: { path: {{ .ready }}, port: http }
  timeoutSeconds: 8
lifecycle:
  # Requests go on arriving until the Service has heard that this pod is leaving.
  preStop:
    exec: { command: [sleep, "5"] }
{{- end }}

{{- $frontEnd := dict "port" 8787 "alive" "/health" "ready" "/ready" "secrets" (list "adminToken" "databaseUrl" "redisUrl") }}
{{- $flower := dict "port" 5555 "alive" "/healthcheck" "ready" "/healthcheck" "secrets" (list "adminToken" "redisUrl") }}
{{- $servers := dict "api" (merge (dict "command" (list "api")) $frontEnd) }}
{{- $_ := set $servers "mcp" (merge (dict "command" (list "mcp" "--http")) $frontEnd) }}
{{- if .Values.flower.enabled }}
{{- $_ := set $servers "flower" (merge (dict "command" (list "flower")) $flower) }}
{{- end }}

{{- range $component, $server := $servers }}
{{- $server = merge $server (dict "root" $ "component" $component "values" (get $.Values $component)) }}
{{- $_ := set $server "container" (include "modelyard.serverContainer" $server) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "modelyard.metadata" $server | nindent 2 }}
spec:
  replicas: {{ dig "replicas" 1 $server.values }}
  selector:
    matchLabels: {{- include "modelyard.selector" $server | nindent 6 }}
  template: {{- include "modelyard.pod" $server | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "modelyard.metadata" $server | nindent 2 }}
spec:
  selector: {{- include "modelyard.selector" $server | nindent 4 }}
  ports:
    - { name: http, port: {{ $server.port }}, targetPort: http }
{{- if ne $component "flower" }}
---
{{ include "modelyard.disruptionBudget" $server }}
{{- end }}
{{- end }}
