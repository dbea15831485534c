# Untested: no container was run, and this file was never applied to a cluster.
# Set the image and KAFKA_BROKERS. docs/runbook.md has the steps.
# These are the workers of a fleet. For one process with no Kafka, use statefulset-serve.yaml.
#
# The probes and the other workers reach a pod by its own address, so add this to fleet.toml:
#
#   [web]
#   bind = "0.0.0.0"
#   intake_token = { file = "/run/secrets/streamproc/intake" }
#   read_token = { file = "/run/secrets/streamproc/read" }

apiVersion: v1
kind: Service
metadata:
  name: streamproc
spec:
  clusterIP: None # gives each pod a name of its own
  publishNotReadyAddresses: true # workers ask each other, also one that takes no events
  selector:
    app: streamproc
  ports:
    - name: http
      port: 6066
---
# For producers and readers. It leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: streamproc-http
spec:
  selector:
    app: streamproc
  ports:
    - name: http
      port: 6066
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: streamproc
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: streamproc
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamproc
spec:
  serviceName: streamproc
  replicas: 3
  podManagementPolicy: Parallel
  # A pod is ready before its lanes are restored, so this is what spaces out a rolling restart.
  minReadySeconds: 30
  selector:
    matchLabels:
      app: streamproc
  template:
    metadata:
      labels:
        app: streamproc
    spec:
      # SIGTERM finishes the batches in flight and leaves the group.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: worker
          image: streamproc:0.1.0
          args:
            - worker
            - --config=/etc/streamproc/fleet.toml
            - --state=/var/lib/streamproc/state
            - --advertised-url=http://$(POD_NAME).streamproc:6066
          env:
            - name: KAFKA_BROKERS
              value: kafka:9092
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          ports:
            - name: http
              containerPort: 6066
          # A worker listens only once it has reached Kafka.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 720
          # Stages share the event loop with the server, so a large batch delays the answer.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 20
            timeoutSeconds: 15
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 4
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              memory: 1Gi # worker.memory_mb, and room for Python and the batches in flight
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/streamproc
              readOnly: true
            - name: tokens
              mountPath: /run/secrets/streamproc
              readOnly: true
            - name: state
              mountPath: /var/lib/streamproc
      volumes:
        - name: tokens
          secret:
            secretName: streamproc-tokens
        - name: config
          configMap:
            name: streamproc
  # Only a cache of the changelogs, which saves a restart from restoring everything.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
