# WSO2's and Momentum's FHIR servers. A failure is an OperationOutcome, and a patient in a path is found by inference.
format: 1
server: ["*fhir*"]
tools:
  - tool: [search, read, get_capabilities, get_user]
    kind: read
    resource: args.type
    subject: [args.searchParam.patient, args.searchParam.subject]
  - tool: create
    when: { args.type: [MedicationRequest, ServiceRequest] }
    kind: order
    resource: args.type
    subject: &subject [args.payload.subject.reference, args.payload.patient.reference]
  - tool: create
    kind: create
    resource: args.type
    subject: *subject
  - tool: update
    kind: update
    resource: args.type
    subject: *subject
    ids: args.id
  - tool: delete
    kind: delete
    resource: args.type
    ids: args.id
  - tool: "request_*_resource"
    when: { args.request.method: GET }
    kind: read
  - tool: "request_*_resource"
    when: { args.request.method: [PUT, PATCH] }
    kind: update
  - tool: "request_*_resource"
    when: { args.request.method: DELETE }
    kind: delete
  - tool: "request_*_resource"
    when: { args.request.method: POST, args.request.body.resourceType: [MedicationRequest, ServiceRequest] }
    kind: order
  - tool: "request_*_resource"
    when: { args.request.method: POST }
    kind: create
