{{- $job := dict "root" . "component" "migration" "values" .Values.migration "isHook" true }}
{{- $job = merge $job (dict "secrets" (list "databaseUrl") "container" "args: [migrate]") }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "modelyard.metadata" $job | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    # One that failed is kept for its log.
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template: {{- include "modelyard.pod" $job | nindent 4 }}
