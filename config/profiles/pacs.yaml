# Sends each finished exam to a DICOM archive:
#   dermaflow run --profile pacs --set pacs.host=HOST --set pacs.called_ae=TITLE
nodes:
  pacs:
    type: sinks.dicom
    inputs: {states: keeper.states}
    port: 104
