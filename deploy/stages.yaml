# Replicas of one model that is split over three pods: a leader that serves it and has the first layers, and two stages.
# The cluster needs LeaderWorkerSet. Before you apply it:
#   - set the image to one that you built from deploy/Dockerfile;
#   - kubectl create secret generic tokenstep --from-literal=api-key=... --from-literal=stage-secret=...
#   - make the secret tokenstep-stage-tls, with tls.crt, tls.key and ca.crt, for the name *.tokenstep-split.<namespace>.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: tokenstep-split
spec:
  replicas: 2
  # The leader is ready only once its stages are, so they must not wait for it.
  startupPolicy: LeaderCreated
  leaderWorkerTemplate:
    size: 3
    # A stage that restarts costs only its cache, so the rest of its group stays up.
    restartPolicy: None
    leaderTemplate:
      metadata:
        labels:
          app: tokenstep-split
      spec:
        terminationGracePeriodSeconds: 300
        automountServiceAccountToken: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
        containers:
          - name: tokenstep
            image: registry.example.com/tokenstep:1
            command: [tokenstep, serve]
            args:
              - hf:HuggingFaceTB/SmolLM2-1.7B-Instruct
              - --quantize=q8_0
              - --name=smol
              - --host=0.0.0.0
              - --port=8080
              - --threads=4
              - --public-metrics
              - --split=cpu,$(POD)-1.tokenstep-split.$(NAMESPACE):7001,$(POD)-2.tokenstep-split.$(NAMESPACE):7001
              - --stage-ca=/tls/ca.crt
            env:
              - name: POD
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.name
              - name: NAMESPACE
                valueFrom:
                  fieldRef:
                    fieldPath: metadata.namespace
              - name: TOKENSTEP_API_KEY
                valueFrom:
                  secretKeyRef:
                    name: tokenstep
                    key: api-key
              - name: TOKENSTEP_STAGE_SECRET
                valueFrom:
                  secretKeyRef:
                    name: tokenstep
                    key: stage-secret
            ports:
              - name: http
                containerPort: 8080
            # It ends, and is started again, for as long as a stage is still downloading the model.
            startupProbe:
              httpGet:
                path: /health
                port: http
              periodSeconds: 5
              timeoutSeconds: 5
              failureThreshold: 360
            readinessProbe:
              httpGet:
                path: /health
                port: http
              periodSeconds: 5
              timeoutSeconds: 5
            resources:
              requests:
                cpu: '4'
                memory: 4Gi
              limits:
                memory: 4Gi
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop: [ALL]
            volumeMounts:
              - name: models
                mountPath: /models
              - name: tls
                mountPath: /tls
                readOnly: true
        volumes:
          - name: models
            emptyDir: {}
          - name: tls
            secret:
              secretName: tokenstep-stage-tls
              items:
                - key: ca.crt
                  path: ca.crt
    workerTemplate:
      spec:
        automountServiceAccountToken: false
        securityContext:
          runAsNonRoot: true
          runAsUser: 1000
          fsGroup: 1000
        containers:
          - name: stage
            image: registry.example.com/tokenstep:1
            command: [tokenstep, stage]
            args:
              - hf:HuggingFaceTB/SmolLM2-1.7B-Instruct
              - --host=0.0.0.0
              - --port=7001
              - --threads=4
              - --tls-cert=/tls/tls.crt
              - --tls-key=/tls/tls.key
            env:
              - name: TOKENSTEP_STAGE_SECRET
                valueFrom:
                  secretKeyRef:
                    name: tokenstep
                    key: stage-secret
            ports:
              - name: grpc
                containerPort: 7001
            # Kubernetes' gRPC probe cannot use TLS. A stage listens only once it has its model.
            readinessProbe:
              tcpSocket:
                port: grpc
              periodSeconds: 5
            resources:
              requests:
                cpu: '4'
                memory: 4Gi
              limits:
                memory: 4Gi
            securityContext:
              allowPrivilegeEscalation: false
              readOnlyRootFilesystem: true
              capabilities:
                drop: [ALL]
            volumeMounts:
              - name: models
                mountPath: /models
              - name: tls
                mountPath: /tls
                readOnly: true
        volumes:
          - name: models
            emptyDir: {}
          - name: tls
            secret:
              secretName: tokenstep-stage-tls
