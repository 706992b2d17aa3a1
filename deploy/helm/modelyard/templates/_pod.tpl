{{/*
The pod template of every component. Besides `root` and `component` it takes:
  values     the component's own
  secrets    the entries of .Values.secrets that it needs
  container  its arguments, ports and probes
  grace      the seconds from SIGTERM to SIGKILL
  isHook     true if it runs before the ConfigMap exists
  keepsHome  true if a volume named "home" is claimed for it
*/}}
{{- define "modelyard.pod" -}}
{{- $all := .root.Values -}}
{{- $image := mergeOverwrite (deepCopy $all.image) (.values.image | default dict) -}}
{{- $variables := dict "adminToken" "MODELYARD_ADMIN_TOKEN" "databaseUrl" "MODELYARD_DATABASE_URL" "redisUrl" "MODELYARD_REDIS_URL" -}}
{{- $confined := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) -}}
{{- /* The config file is read at start-up, so a change to it must replace the pods. */ -}}
{{- $checksum := dict "checksum/config" (list $all.config $all.roles | toJson | sha256sum) -}}
metadata:
  labels: {{- include "modelyard.selector" . | nindent 4 }}
  annotations: {{- merge $checksum (.values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  restartPolicy: {{ if .isHook }}Never{{ else }}Always{{ end }}
  terminationGracePeriodSeconds: {{ .grace | default 30 }}
  automountServiceAccountToken: false
  # Their variables could be taken for settings, such as FLOWER_PORT.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: { type: RuntimeDefault }
  imagePullSecrets: {{ toJson $all.imagePullSecrets }}
  {{- with pick .values "nodeSelector" "tolerations" "affinity" "runtimeClassName" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  topologySpreadConstraints:
    - maxSkew: 1
      topologyKey: kubernetes.io/hostname
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "modelyard.selector" . | nindent 10 }}
  {{- $first := .values.initContainers | default list }}
  {{- /* In this form a sidecar is stopped last, so a model server outlasts its worker's drain. */}}
  {{- range .values.sidecars }}
  {{- $first = append $first (merge (dict "restartPolicy" "Always") .) }}
  {{- end }}
  {{- with $first }}
  initContainers: {{- toYaml . | nindent 4 }}
  {{- end }}
  containers:
    - name: modelyard
      image: "{{ $image.repository }}:{{ $image.tag | default .root.Chart.AppVersion }}"
      imagePullPolicy: {{ $image.pullPolicy }}
      {{- .container | nindent 6 }}
      env:
        {{- range .secrets }}
        - name: {{ get $variables . }}
          valueFrom:
            secretKeyRef: {{ get $all.secrets . | toJson }}
        {{- end }}
        {{- if not .isHook }}
        - { name: MODELYARD_CONFIG, value: /etc/modelyard/config.toml }
        {{- end }}
        {{- with .values.env }}{{ toYaml . | nindent 8 }}{{ end }}
      resources: {{- toYaml .values.resources | nindent 8 }}
      securityContext: {{- mergeOverwrite $confined (.values.securityContext | default dict) | toYaml | nindent 8 }}
      volumeMounts:
        - { name: tmp, mountPath: /tmp }
        {{- if not .isHook }}
        - { name: config, mountPath: /etc/modelyard, readOnly: true }
        {{- end }}
        {{- if .keepsHome }}
        - { name: home, mountPath: /home/modelyard }
        {{- end }}
        {{- with .values.volumeMounts }}{{ toYaml . | nindent 8 }}{{ end }}
  volumes:
    - { name: tmp, emptyDir: {} }
    {{- if not .isHook }}
    - name: config
      configMap:
        name: {{ include "modelyard.name" (dict "root" .root "component" "config") }}
        items:
          - { key: config.toml, path: config.toml }
          {{- range $role, $_ := $all.roles }}
          - { key: {{ $role }}.md, path: roles/{{ $role }}.md }
          {{- end }}
    {{- end }}
    {{- with .values.volumes }}{{ toYaml . | nindent 4 }}{{ end }}
{{- end }}
