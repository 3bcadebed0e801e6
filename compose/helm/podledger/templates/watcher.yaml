{{- if .Values.watcher.enabled }}
{{- $own := .Values.watcher }}
{{- $both := dict "root" . "own" $own }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "podledger.name" . }}-watcher
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podledger.labels" . | nindent 4 }}
spec:
  # A new watcher takes the log over from the old one, so a rolling update leaves only the gap of one list.
  replicas: 1
  selector:
    matchLabels: {{- include "podledger.selector" . | nindent 6 }}
      app.kubernetes.io/component: watcher
  template:
    metadata:
      labels: {{- include "podledger.labels" . | nindent 8 }}
        app.kubernetes.io/component: watcher
      annotations: {{ toJson $own.podAnnotations }}
    spec:
      serviceAccountName: {{ include "podledger.name" . }}-watcher
      {{- include "podledger.pod" $both | nindent 6 }}
      containers:
        - name: watcher
          args: {{ concat (list "watch") $own.extraArgs | toJson }}
          env:
            {{- include "podledger.env" . | nindent 12 }}
            {{- if $own.publishEvents }}
            - {name: PODLEDGER_PUBLISH_EVENTS, value: "true"}
            {{- end }}
            {{- range $own.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          {{- include "podledger.container" $both | nindent 10 }}
          volumeMounts: {{- include "podledger.mounts" . | nindent 12 }}
      volumes: {{- include "podledger.volumes" . | nindent 8 }}
{{- end }}
