# Everything at once: hosted providers that scale, a GPU pool, a Codex worker, ingress and alerts.
image:
  repository: registry.example.com/modelyard

ingress:
  enabled: true
  host: modelyard.example.com
  className: nginx
  tlsSecret: modelyard-tls

prometheus:
  monitor: true
  url: http://prometheus-operated.monitoring:9090

roles:
  sql-reviewer: |
    You review SQL for correctness, locking and missing indexes.

workers:
  - name: hosted
    keysSecret: modelyard-keys
    providers: [openrouter, gemini]
    concurrency: 100
    autoscaling: { enabled: true, minReplicas: 2 }

  - name: gpu
    replicas: 1
    providers: [local]
    concurrency: 4
    env:
      - { name: LOCAL_MODEL_BASE_URL, value: "http://127.0.0.1:11434" }
    nodeSelector: { nvidia.com/gpu.present: "true" }
    tolerations:
      - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
    # It is the model server that needs the GPU, not the worker.
    sidecars:
      - name: ollama
        image: ollama/ollama
        env:
          - { name: HOME, value: /models }
          - { name: OLLAMA_HOST, value: "127.0.0.1:11434" }
        lifecycle:
          postStart:
            exec:
              command: [sh, -c, "until ollama list; do sleep 1; done; ollama pull qwen2.5-coder"]
        resources:
          limits: { nvidia.com/gpu: 1 }
        volumeMounts:
          - { name: models, mountPath: /models }
    volumes:
      - { name: models, emptyDir: {} }

  - name: codex
    replicas: 1
    image: { repository: registry.example.com/modelyard-codex }
    providers: [codex]
    concurrency: 4
    owner: admin
    # Codex's sandbox makes namespaces and mounts, which the default profiles forbid.
    securityContext:
      seccompProfile: { type: Unconfined }
      appArmorProfile: { type: Unconfined }
