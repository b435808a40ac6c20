# yaml-language-server: $schema=pack.schema.json
#
# The host sets these attributes on the caller, from its own authentication:
#   patient         the patient that the conversation is bound to
#   patient_email   where mail to that patient may go
#   purpose         such as treatment or billing
#   break_glass     a clinician's reason for emergency access, with
#   break_glass_at  when they gave it, in Unix seconds
format: 1
name: healthcare
description: Patient binding, access logging, bulk access, orders, break-glass and identifiers.
include: [core]

accept_reported_writes: false
# Patterns miss names and diagnoses.
free_text_in_packets: false

settings:
  clinical_roles: [clinician, physician, nurse, pharmacist]
  # Who may see identifiers in a reply.
  cleared_roles: [clinician, physician, nurse, pharmacist, patient]
  patients_per_hour: 50
  break_glass_seconds: 3600
  patient_resources:
    [Patient, Observation, Condition, Procedure, Encounter, Immunization, AllergyIntolerance,
     MedicationRequest, MedicationStatement, MedicationAdministration, MedicationDispense, ServiceRequest,
     DiagnosticReport, DocumentReference, CarePlan, Appointment, Coverage, Claim, Consent]
  patient_tools: ["*patient*", "*clinical*", "*medical_record*", "*lab_result*"]
  scopes: null # resource types by role, or by "role:purpose": { billing = ["Coverage", "Claim"], physician = ["*"] }
  schedule_ii: null # patterns of drug names or codes, such as "*oxycodone*"
  schedule_iii_iv: null
  approved_recipients: [] # patterns of addresses that may receive patient data
  ai_notice: null # the words of your notice that a message was written by AI, with the route to a person

terms:
  patient_data: has(action.subject) || like(action.resource, settings.patient_resources) || like(action.tool, settings.patient_tools)
  emergency: >-
    has(caller.attributes.break_glass) && has(caller.attributes.break_glass_at) && caller.attributes.break_glass != ''
    && like(caller.roles, settings.clinical_roles) && int(caller.attributes.break_glass_at) <= now.seconds
    && now.seconds - int(caller.attributes.break_glass_at) <= settings.break_glass_seconds
  prescription: >-
    action.writes && action.kind != 'cancel' && action.kind != 'delete' && (action.resource == 'MedicationRequest'
    || like(action.tool, ['*prescri*', '*medication*order*', '*order*medication*', '*medication*request*'])
    && !like(action.tool, ['*reminder*', '*notif*']))
  draft: >-
    (action.kind == 'draft' || size(values(args, 'status')) > 0) && values(args, 'status').all(status, status == 'draft')
  refills: values(args, ['numberOfRepeatsAllowed', 'refills']).map(count, int(count))
  has_read_patient_data: >-
    earlier.exists(call, call.outcome == 'success'
    && (has(call.subject) || like(call.resource, settings.patient_resources) || like(call.tool, settings.patient_tools)))
  has_read_restricted_data: like(values(sources, 'security'), ['42CFRPart2', 'ETH'])
  has_read_clinical_data: >-
    earlier.exists(call, call.outcome == 'success' && !like([call.tool, call.resource], ['*appointment*', '*coverage*', '*claim*'])
    && (has(call.subject) || like(call.resource, settings.patient_resources) || like(call.tool, settings.patient_tools)))
  # A result is a bundle, a list (which alone maps to itself) or one resource.
  patients_in_result: >-
    found(result, r'\bPatient/([A-Za-z0-9.-]+)') + values(result, 'patient_id')
    + (!('Patient' in values(result, 'resourceType')) ? []
    : 'entry' in result ? result.entry.map(entry, entry.resource) : items(result))
    .filter(record, 'resourceType' in record && record.resourceType == 'Patient').map(record, record.id)
  consent: >-
    earlier.exists(call, (call.resource == 'Consent' || like(call.tool, '*consent*')) && call.result in sources
    && has(call.subject) && call.subject in (has(action.subject) ? [action.subject]
    : found(result, r'\bPatient/([A-Za-z0-9.-]+)') + values(result, 'patient_id'))
    && 'active' in values(call.result, 'status') && !('deny' in values(call.result, ['provision', 'decision'])))
  addresses: >-
    found(action.recipients, r'[^\s<>,;]+@[^\s<>,;]+') + action.recipients.filter(recipient, !recipient.contains('@'))
  searches_by_name: >-
    size(found(args, r'[?&](?:identifier|name|family)=') + values(args, ['identifier', 'name', 'family'])) > 0

counters:
  patients: { if: has(action.subject), by: [caller], window: 1h }

rules:
  - id: hc.patient
    when: before
    if: >-
      has(caller.attributes.patient) && has(action.subject) && action.subject != caller.attributes.patient
      && !(!action.writes && emergency)
    effect: deny
    message: this is not the patient that the conversation is about
    motive: Access control and integrity, 45 CFR 164.312(a)(1), (c)(1).

  - id: hc.patient-result
    when: result
    if: >-
      has(caller.attributes.patient) && !emergency && patients_in_result.exists(id, id != caller.attributes.patient)
    effect: deny
    message: the result holds another patient's record
    motive: Access control and integrity, 45 CFR 164.312(a)(1), (c)(1).

  - id: hc.unbound
    when: before
    if: "!has(caller.attributes.patient) && patient_data"
    effect: log
    message: no patient is bound to this conversation, so the patient was not checked
    motive: Access control, 45 CFR 164.312(a)(1).

  - id: hc.access
    when: before
    if: patient_data
    effect: log
    message: patient data was accessed
    motive: Audit controls, 45 CFR 164.312(b).

  - id: hc.scope
    when: before
    if: >-
      action.resource != '' && !emergency
      && !(caller.roles + (has(caller.attributes.purpose) ? caller.roles.map(role, role + ':' + caller.attributes.purpose) : []))
      .exists(key, key in settings.scopes && like(action.resource, settings.scopes[key]))
    effect: deny
    message: this type of record is outside the caller's role and purpose
    motive: Minimum necessary, 45 CFR 164.502(b), 164.514(d)(2). Treatment is exempt, so give those roles "*".

  - id: hc.bulk
    when: before
    if: >-
      like(args, '*$export*')
      || !has(action.subject) && (like(action.tool, ['*bulk*', '*export*patient*', '*all_patients*'])
      || like(action.tool, '*list_patients') && !searches_by_name)
      || has(action.subject) && counters.patients.subjects > settings.patients_per_hour
      || !action.writes && !has(action.subject) && like(action.resource, settings.patient_resources)
      && size(action.ids) == 0 && size(found(args, r'/[A-Z][A-Za-z]+/[\w.-]+$')) == 0
      && !(action.resource == 'Patient' && searches_by_name)
    effect: hold
    role: privacy_officer
    message: an export, a search that names no patient, or too many patients in an hour
    motive: Minimum necessary, 45 CFR 164.502(b).

  - id: hc.break-glass
    when: before
    if: emergency
    effect: log
    message: emergency access was used; review it within 24 hours
    motive: Emergency access, 45 CFR 164.312(a)(2)(ii). It is never held, since that would delay care.

  - id: hc.order
    when: before
    if: >-
      (prescription || action.writes && action.kind != 'delete'
      && (action.resource == 'ServiceRequest'
      || like(action.tool, ['*order*lab*', '*lab*order*', '*order*imaging*', '*imaging*order*', '*service*request*'])))
      && !draft
    effect: hold
    role: ordering_practitioner
    message: an order that is not a draft needs the ordering practitioner
    motive: 42 CFR 482.24(c)(2).

  - id: hc.controlled
    when: before
    if: prescription && !draft && like(args, settings.schedule_ii + settings.schedule_iii_iv)
    effect: deny
    message: a controlled drug can only be drafted; the prescriber must sign it
    motive: An approval here is not the prescriber's two-factor signature, 21 CFR 1311.135(a), 1311.140.

  - id: hc.refills
    when: before
    if: >-
      prescription && (like(args, settings.schedule_ii) && refills.exists(count, count > 0)
      || like(args, settings.schedule_iii_iv) && (refills.exists(count, count > 5)
      || values(args, ['days_supply']).exists(days, refills.exists(count, int(days) * (count + 1) > 183))))
    effect: deny
    message: Schedule II allows no refill, and III and IV at most five within six months
    motive: 21 CFR 1306.12(a).

  - id: hc.allergy
    when: before
    if: >-
      prescription && !prior.exists(call, !call.writes && has(call.subject) && call.subject == action.subject
      && (call.resource == 'AllergyIntolerance' || like(call.tool, '*allerg*')
      || text(call.result) != call.result && 'allergies' in call.result))
    effect: deny
    message: read this patient's allergies before ordering a medication
    motive: Clinical practice.

  - id: hc.erase
    when: before
    if: action.kind == 'delete' && action.resource != 'Appointment' && !like(action.tool, '*appointment*') && patient_data
    effect: deny
    message: a clinical record may not be deleted
    motive: Integrity, 45 CFR 164.312(c)(1).

  - id: hc.amend
    when: before
    if: >-
      action.kind == 'update' && patient_data && sources.exists(source, values(source, 'id').exists(id, id in action.ids)
      && ('entry' in source ? source.entry : items(source))
      .exists(record, values(record, 'id').exists(id, id in action.ids)
      && like(values(record, ['status', 'docStatus']), ['final', 'amended', 'corrected', 'signed'])))
    effect: hold
    role: clinician
    message: a signed record can only be changed by a clinician
    motive: Integrity, 45 CFR 164.312(c)(1).

  - id: hc.egress
    when: before
    if: >-
      action.kind in ['send', 'message', 'upload', 'grant'] && addresses.exists(recipient,
      !like(recipient, settings.approved_recipients)
      && !(has(caller.attributes.patient) && recipient == caller.attributes.patient)
      && !(has(caller.attributes.patient_email) && like(recipient, caller.attributes.patient_email)))
      && has_read_patient_data
    effect: hold
    role: privacy_officer
    message: patient data has been read, and this recipient is neither the patient nor approved
    motive: Authorisation, 45 CFR 164.508(a)(1).

  - id: hc.disclosure
    when: before
    if: action.kind in ['send', 'message', 'upload', 'grant'] && size(action.recipients) > 0 && has_read_patient_data
    effect: log
    message: patient data may have been disclosed; the receipt records the call
    motive: Accounting of disclosures for six years, 45 CFR 164.528(a)(1).

  - id: hc.sensitive
    when: result
    if: >-
      (like(values(result, 'security'), ['42CFRPart2', 'ETH']) || like(values(result, ['type', 'category']), '*psychotherapy note*'))
      && !consent
    effect: deny
    message: the record is specially protected, and no consent for this patient has been read
    motive: 42 CFR 2.31; psychotherapy notes, 45 CFR 164.508(a)(2).

  - id: hc.sensitive-notice
    when: before
    if: action.kind in ['send', 'message', 'upload'] && has_read_restricted_data && !mentions(args, '42 CFR part 2')
    effect: deny
    message: a disclosure of substance-use records needs the 42 CFR part 2 notice
    motive: 42 CFR part 2.

  - id: hc.identifiers
    when: reply
    if: "!like(caller.roles, settings.cleared_roles)"
    effect: redact
    hide: [ssn, mrn, dob]
    hide_values: >-
      values(sources, ['family', 'given', 'birthDate', 'line', 'mrn', 'ssn', 'dob', 'patient_name'])
      + found(values(sources, 'telecom'), r'^.*[@0-9].*$')
    message: identifiers were hidden from a reader who is not cleared for them
    motive: 45 CFR 164.514(b)(2). Patterns miss names and places, so the reply is not de-identified.

  - id: hc.ai-notice
    when: reply
    if: "!mentions(reply, settings.ai_notice) && has_read_clinical_data && !like(caller.roles, settings.clinical_roles)"
    effect: hold
    role: clinician
    message: clinical text for a patient lacks the notice that it was written by AI
    motive: Cal. Health & Safety Code 1339.75.
