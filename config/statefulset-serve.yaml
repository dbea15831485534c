# Untested: no container was run, and this file was never applied to a cluster.
# One `serve` process, with no Kafka. Set the image. docs/deploy.md has the steps.

apiVersion: v1
kind: Service
metadata:
  name: streamproc-serve
spec:
  selector:
    app: streamproc-serve
  ports:
    - name: http
      port: 6066
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: streamproc-serve
spec:
  serviceName: streamproc-serve
  replicas: 1 # never more: each would get some of the events, and have a graph of its own
  selector:
    matchLabels:
      app: streamproc-serve
  template:
    metadata:
      labels:
        app: streamproc-serve
    spec:
      # SIGTERM finishes the batch in flight.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: serve
          image: streamproc:0.1.0-serve
          args:
            - serve
            - --config=/etc/streamproc/serve.toml
            - --state=/var/lib/streamproc/state
            - --bind=0.0.0.0
          ports:
            - name: http
              containerPort: 6066
          # It listens once it has opened and checked its state.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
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
              memory: 1Gi # worker.memory_mb, and room for Python and the batch in flight
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            # With no subPath, so that a changed file reaches the pod, for SIGHUP to read.
            - name: config
              mountPath: /etc/streamproc
              readOnly: true
            - name: state
              mountPath: /var/lib/streamproc
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: streamproc-serve
              - secret:
                  name: streamproc-serve
                  items:
                    - { key: intake, path: tokens/intake }
                    - { key: read, path: tokens/read }
                    - { key: admin, path: tokens/admin }
  # The only copy of the graph. Back it up with `streamproc state export --url`.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
