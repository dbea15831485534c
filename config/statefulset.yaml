# Untested: no container was run, and this file was never applied to a cluster.
# Set the image and KAFKA_BROKERS. docs/runbook.md has the steps.

apiVersion: v1
kind: Service
metadata:
  name: streamproc
spec:
  clusterIP: None # gives each pod a name of its own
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
  # There is no readiness probe, so this is what spaces out a rolling restart.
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
          resources:
            requests:
              cpu: 500m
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
            - name: state
              mountPath: /var/lib/streamproc
      volumes:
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
