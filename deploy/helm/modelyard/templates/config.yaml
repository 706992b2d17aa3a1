apiVersion: v1
kind: ConfigMap
metadata: {{- include "modelyard.metadata" (dict "root" . "component" "config") | nindent 2 }}
data:
  config.toml: {{ toJson .Values.config }}
  {{- range $role, $text := .Values.roles }}
  {{ $role }}.md: {{ toJson $text }}
  {{- end }}
