{{- if .Values.prometheus.monitor }}
{{- $api := dict "root" . "component" "api" "labels" .Values.prometheus.labels }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "modelyard.metadata" $api | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "modelyard.selector" $api | nindent 6 }}
  endpoints:
    - port: http
      interval: 15s
      authorization:
        credentials: {{ toJson .Values.secrets.adminToken }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "modelyard.metadata" $api | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
