# Puts the leaders of stages.yaml behind the Gateway API Inference Extension. These are values for the chart
# llm-d-router-gateway, which makes the InferencePool, its router, and a route from the Gateway named here:
#   helm install tokenstep <the chart> -f deploy/router-values.yaml
router:
  modelServers:
    matchLabels:
      app: tokenstep-split
    targetPorts:
      - number: 8080
  epp:
    pluginsConfigFile: tokenstep.yaml
    pluginsCustomConfig:
      tokenstep.yaml: |
        apiVersion: llm-d.ai/v1alpha1
        kind: EndpointPickerConfig
        plugins:
          - type: metrics-data-source
          - type: core-metrics-extractor
            parameters:
              defaultEngine: tokenstep
              engineConfigs:
                - name: tokenstep
                  queuedRequestsSpec: tokenstep_server_requests_waiting
                  runningRequestsSpec: tokenstep_server_requests_running
                  kvUsageSpec: tokenstep_server_kv_cache_utilization
          - type: prefix-cache-scorer
          - type: queue-scorer
          - type: kv-cache-utilization-scorer
        schedulingProfiles:
          - name: default
            plugins:
              - pluginRef: prefix-cache-scorer
                weight: 3
              - pluginRef: queue-scorer
                weight: 2
              - pluginRef: kv-cache-utilization-scorer
                weight: 2
httpRoute:
  create: true
  inferenceGatewayName: inference-gateway
