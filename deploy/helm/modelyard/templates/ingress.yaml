{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "an ingress needs ingress.host" .host | quote }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "modelyard.metadata" (dict "root" $ "component" "ingress") | nindent 2 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls:
    - { hosts: [{{ $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ $host }}
      http:
        paths:
          {{- range $component, $path := dict "api" "/" "mcp" "/mcp" }}
          - path: {{ $path }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "modelyard.name" (dict "root" $ "component" $component) }}
                port: { name: http }
          {{- end }}
{{- end }}
{{- end }}
