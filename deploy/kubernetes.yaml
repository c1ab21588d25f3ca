# Replicas of `tokenstep serve` behind a Service. Before you apply it:
#   - set the image to one that you built from deploy/Dockerfile;
#   - kubectl create secret generic tokenstep --from-literal=api-key=...
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokenstep
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app: tokenstep
  template:
    metadata:
      labels:
        app: tokenstep
    spec:
      # SIGTERM lets the answers under way finish, so this bounds the longest that survives a rollout.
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
            - hf:HuggingFaceTB/SmolLM2-360M-Instruct
            - --quantize=q8_0
            - --name=smol
            - --host=0.0.0.0
            - --port=8080
            - --threads=4
          env:
            - name: HF_HOME
              value: /models
            - name: TOKENSTEP_API_KEY
              valueFrom:
                secretKeyRef:
                  name: tokenstep
                  key: api-key
          ports:
            - name: http
              containerPort: 8080
          # /health gives 503 until the model has loaded. This allows half an hour for the download.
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
          livenessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 20
            timeoutSeconds: 10
          lifecycle:
            # Keeps answering until the Service has stopped sending requests here.
            preStop:
              exec:
                command: [sleep, '5']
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
      volumes:
        - name: models
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: tokenstep
spec:
  selector:
    app: tokenstep
  ports:
    - name: http
      port: 80
      targetPort: http
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tokenstep
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app: tokenstep
