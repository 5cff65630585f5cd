# Generated from config/chart by make generate.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: "inforce-dashboard"
  namespace: "inforce-system"
  labels:
    app.kubernetes.io/name: inforce
    app.kubernetes.io/instance: "inforce"
    grafana_dashboard: "1"
data:
  inforce.json: |
    {
      "uid": "inforce",
      "title": "inforce",
      "schemaVersion": 39,
      "time": {
        "from": "now-6h",
        "to": "now"
      },
      "refresh": "30s",
      "templating": {
        "list": [
          {
            "name": "datasource",
            "type": "datasource",
            "query": "prometheus"
          }
        ]
      },
      "panels": [
        {
          "id": 1,
          "title": "Replicas ready",
          "type": "stat",
          "gridPos": {
            "x": 0,
            "y": 0,
            "w": 6,
            "h": 4
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum(inforce_ready)",
              "legendFormat": ""
            }
          ]
        },
        {
          "id": 2,
          "title": "Leaders",
          "type": "stat",
          "gridPos": {
            "x": 6,
            "y": 0,
            "w": 6,
            "h": 4
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum(inforce_leader)",
              "legendFormat": ""
            }
          ]
        },
        {
          "id": 3,
          "title": "Denied Executors",
          "type": "stat",
          "gridPos": {
            "x": 12,
            "y": 0,
            "w": 6,
            "h": 4
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(inforce_executors{state=\"denied\"})",
              "legendFormat": ""
            }
          ]
        },
        {
          "id": 4,
          "title": "Oldest decision",
          "type": "stat",
          "gridPos": {
            "x": 18,
            "y": 0,
            "w": 6,
            "h": 4
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "s"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(inforce_oldest_decision_age_seconds)",
              "legendFormat": ""
            }
          ]
        },
        {
          "id": 5,
          "title": "Namespaces by mTLS mode",
          "type": "timeseries",
          "gridPos": {
            "x": 0,
            "y": 4,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (mode) (inforce_namespaces)",
              "legendFormat": "{{mode}}"
            }
          ]
        },
        {
          "id": 6,
          "title": "Executors",
          "type": "timeseries",
          "gridPos": {
            "x": 12,
            "y": 4,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (state) (inforce_executors)",
              "legendFormat": "{{state}}"
            }
          ]
        },
        {
          "id": 7,
          "title": "Namespaces that do not pass a guardrail",
          "type": "timeseries",
          "gridPos": {
            "x": 0,
            "y": 12,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (guardrail, result) (inforce_guardrail_namespaces{result!=\"pass\"})",
              "legendFormat": "{{guardrail}} {{result}}"
            }
          ]
        },
        {
          "id": 8,
          "title": "Findings",
          "type": "timeseries",
          "gridPos": {
            "x": 12,
            "y": 12,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (rule) (inforce_findings)",
              "legendFormat": "{{rule}}"
            }
          ]
        },
        {
          "id": 9,
          "title": "Cache",
          "type": "timeseries",
          "gridPos": {
            "x": 0,
            "y": 20,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "ops"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum(rate(inforce_cache_hits_total[5m]))",
              "legendFormat": "hits"
            },
            {
              "refId": "B",
              "expr": "sum(rate(inforce_cache_misses_total[5m]))",
              "legendFormat": "misses"
            },
            {
              "refId": "C",
              "expr": "sum(rate(inforce_cache_invalidations_total[5m]))",
              "legendFormat": "invalidations"
            },
            {
              "refId": "D",
              "expr": "sum(rate(inforce_cache_evictions_total[5m]))",
              "legendFormat": "evictions"
            }
          ]
        },
        {
          "id": 10,
          "title": "SubjectAccessReview latency, p99",
          "type": "timeseries",
          "gridPos": {
            "x": 12,
            "y": 20,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "s"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(inforce_sar_duration_seconds_bucket[5m])))",
              "legendFormat": "p99"
            }
          ]
        },
        {
          "id": 11,
          "title": "SubjectAccessReview errors",
          "type": "timeseries",
          "gridPos": {
            "x": 0,
            "y": 28,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "ops"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (cause) (rate(inforce_sar_errors_total[5m]))",
              "legendFormat": "{{cause}}"
            }
          ]
        },
        {
          "id": 12,
          "title": "Longest watch silence",
          "type": "timeseries",
          "gridPos": {
            "x": 12,
            "y": 28,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "s"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (instance) (inforce_watch_silence_seconds)",
              "legendFormat": "{{instance}}"
            }
          ]
        },
        {
          "id": 13,
          "title": "Writes",
          "type": "timeseries",
          "gridPos": {
            "x": 0,
            "y": 36,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "ops"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (kind, result) (rate(inforce_writes_total[5m]))",
              "legendFormat": "{{kind}} {{result}}"
            }
          ]
        },
        {
          "id": 14,
          "title": "Reconcile backlog",
          "type": "timeseries",
          "gridPos": {
            "x": 12,
            "y": 36,
            "w": 12,
            "h": 8
          },
          "datasource": {
            "type": "prometheus",
            "uid": "${datasource}"
          },
          "fieldConfig": {
            "defaults": {
              "unit": "none"
            },
            "overrides": []
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (kind) (inforce_reconcile_backlog)",
              "legendFormat": "{{kind}}"
            }
          ]
        }
      ]
    }
