# For the OpenLineage Python client. Name this file in the variable OPENLINEAGE_CONFIG.
transport:
  type: http
  url: STREAMPROC_URL
  compression: gzip
  auth:
    type: api_key
    apiKey: "INTAKE_TOKEN"
