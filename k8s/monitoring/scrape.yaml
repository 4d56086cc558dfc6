# One target, the Service: whichever replica answers collects from all the others.
# Scraping every pod instead would count everything once per pod.
apiVersion: monitoring.coreos.com/v1alpha1
kind: ScrapeConfig
metadata:
  name: afterclick
spec:
  scrapeInterval: 30s
  scrapeTimeout: 25s
  authorization:
    credentials: {name: afterclick-tokens, key: AFTERCLICK_ADMIN_TOKEN}
  staticConfigs:
    - targets: ["afterclick-serve-svc.afterclick.svc:8000"]
      labels: {job: afterclick}
