{{/* Each takes a dict with `root`, the chart's context, and `component`, such as "api". */}}

{{- define "modelyard.name" -}}
{{- $release := .root.Release.Name -}}
{{- $prefix := ternary $release (printf "%s-modelyard" $release) (contains "modelyard" $release) -}}
{{- /* A StatefulSet's name may have 52 characters, and a component's has up to 23. */ -}}
{{ $prefix | trunc 28 | trimSuffix "-" }}-{{ .component }}
{{- end }}

{{- define "modelyard.selector" -}}
app.kubernetes.io/name: modelyard
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .component }}
{{- end }}

{{- define "modelyard.metadata" -}}
name: {{ include "modelyard.name" . }}
namespace: {{ .root.Release.Namespace | quote }}
labels:
  {{- include "modelyard.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- define "modelyard.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "modelyard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "modelyard.selector" . | nindent 6 }}
{{- end }}
