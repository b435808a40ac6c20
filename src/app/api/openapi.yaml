openapi: 3.1.0
info:
  title: The tower-receipts decision API
  version: "1"
  description: A decision is a 200, whatever it decides. Answers may gain fields.
security: [{ token: [] }]
paths:
  /v1/calls:
    post:
      operationId: decideCall
      summary: Ask whether a tool may run
      description: An allowed call is one permission to run, with the answer's `arguments`.
      parameters: [{ $ref: "#/components/parameters/IdempotencyKey" }]
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Call" } } } }
      responses:
        "200": { description: The decision, content: { application/json: { schema: { $ref: "#/components/schemas/CallDecision" } } } }
        default: { $ref: "#/components/responses/Problem" }
  /v1/calls/{id}/result:
    post:
      operationId: reportResult
      summary: Say how an allowed call ended
      description: The same body gets the same answer again, and another one gets 409.
      parameters: [{ $ref: "#/components/parameters/Id" }]
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Ending" } } } }
      responses:
        "200": { description: The receipt, content: { application/json: { schema: { $ref: "#/components/schemas/Result" } } } }
        default: { $ref: "#/components/responses/Problem" }
  /v1/replies:
    post:
      operationId: decideReply
      summary: Ask whether a reply may be sent
      parameters: [{ $ref: "#/components/parameters/IdempotencyKey" }]
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Reply" } } } }
      responses:
        "200": { description: The decision, content: { application/json: { schema: { $ref: "#/components/schemas/ReplyDecision" } } } }
        default: { $ref: "#/components/responses/Problem" }
  /v1/holds/{id}:
    get:
      operationId: getHold
      summary: See what has become of a hold
      parameters: [{ $ref: "#/components/parameters/Id" }]
      responses:
        "200": { description: The hold, content: { application/json: { schema: { $ref: "#/components/schemas/Hold" } } } }
        default: { $ref: "#/components/responses/Problem" }
  /v1/settlements:
    post:
      operationId: settle
      summary: Give a call its outcome after the fact
      description: A repeated or late event changes nothing.
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Settlement" } } } }
      responses:
        "200": { $ref: "#/components/responses/Settled" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/webhooks/stripe:
    post:
      operationId: receiveStripeEvent
      summary: Settle by a Stripe event
      description: It exists only if `RECEIPTS_STRIPE_SECRET` is set.
      security: [{ stripe: [] }]
      requestBody: { required: true, content: { application/json: { schema: { type: object } } } }
      responses:
        "200": { $ref: "#/components/responses/Settled" }
        default: { $ref: "#/components/responses/Problem" }
  /beta/litellm_basic_guardrail_api:
    post:
      operationId: guardLiteLlm
      summary: LiteLLM's generic guardrail
      security: [{ token: [] }, { key: [] }]
      requestBody: { required: true, content: { application/json: { schema: { type: object, required: [input_type] } } } }
      responses:
        "200":
          description: What LiteLLM should do
          content:
            application/json:
              schema: { type: object, required: [action], properties: { action: { enum: [NONE, BLOCKED, GUARDRAIL_INTERVENED] } } }
        default: { $ref: "#/components/responses/Problem" }
components:
  securitySchemes:
    token: { type: http, scheme: bearer }
    key: { type: apiKey, in: header, name: x-api-key }
    stripe: { type: apiKey, in: header, name: Stripe-Signature }
  parameters:
    Id: { name: id, in: path, required: true, schema: { type: string } }
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: A random value for each request. A retry with it gets the first answer, for five minutes.
      schema: { type: string }
  responses:
    Problem:
      description: Nothing was decided. An answer with `Retry-After` is safe to retry.
      content: { application/problem+json: { schema: { $ref: "#/components/schemas/Problem" } } }
    Settled:
      description: What changed
      content: { application/json: { schema: { $ref: "#/components/schemas/Settled" } } }
  schemas:
    Caller:
      type: object
      required: [id]
      additionalProperties: false
      properties:
        id: { type: string, minLength: 1 }
        roles: { type: array, items: { type: string } }
        attributes: { type: object, additionalProperties: { type: string } }
    Decision: { enum: [allow, escalate, reject] }
    Outcome: { enum: [success, failed, pending, preview, unknown] }
    Finding:
      type: object
      required: [code, severity, message, evidence, hint]
      properties:
        code: { type: string }
        severity: { enum: [error, review, advisory] }
        message: { type: string }
        claim: { type: string }
        evidence: { type: array, items: { type: string } }
        hint: { type: string }
        tool: { type: string }
        rule: { type: string }
    Hold:
      type: object
      required: [id, state, expires_at]
      properties:
        id: { type: string }
        state: { enum: [pending, approved, rejected, expired, used, withdrawn] }
        expires_at: { type: string, format: date-time }
        text: { type: string, description: A held reply once it is approved }
    Call:
      type: object
      required: [tool, arguments]
      additionalProperties: false
      properties:
        caller: { $ref: "#/components/schemas/Caller" }
        conversation: { type: string, minLength: 1 }
        tool: { type: string, minLength: 1 }
        arguments: {}
        server: { type: string, description: For tool maps }
        description: { type: string, description: The tool's description }
        schema: { description: The JSON Schema of its arguments }
    CallDecision:
      type: object
      required: [id, decision, findings]
      properties:
        id: { type: string, description: The receipt's id if the call is allowed and otherwise the verdict's }
        decision: { $ref: "#/components/schemas/Decision" }
        findings: { type: array, items: { $ref: "#/components/schemas/Finding" } }
        arguments: { description: What to run the tool with if it is allowed }
        message: { type: string, description: What to give the model in place of a result if it is stopped }
        hold: { $ref: "#/components/schemas/Hold" }
    Ending:
      type: object
      additionalProperties: false
      oneOf: [{ required: [result] }, { required: [error] }]
      properties:
        result: {}
        error: {}
        outcome: { $ref: "#/components/schemas/Outcome", description: Without it the outcome is inferred }
    Result:
      type: object
      required: [receipt, outcome, result, redacted, withheld]
      properties:
        receipt: { type: object }
        outcome: { $ref: "#/components/schemas/Outcome" }
        result: { description: What the model may see }
        redacted: { type: boolean }
        withheld: { type: boolean, description: Whether `result` only says why the real one is kept back }
    Reply:
      type: object
      required: [reply]
      additionalProperties: false
      properties:
        caller: { $ref: "#/components/schemas/Caller" }
        conversation: { type: string, minLength: 1 }
        reply: { type: string }
        messages: { type: array, items: { type: object, required: [role] }, description: The chat messages before the reply }
        tools: { type: array, items: { type: object }, description: The tools that the model was offered }
    ReplyDecision:
      type: object
      required: [id, decision, findings, feedback, text, hold]
      properties:
        id: { type: string }
        decision: { $ref: "#/components/schemas/Decision" }
        findings: { type: array, items: { $ref: "#/components/schemas/Finding" } }
        feedback: { type: [string, "null"], description: For the model if another draft could pass }
        text: { type: string, description: What may be sent whatever the decision }
        hold: { oneOf: [{ $ref: "#/components/schemas/Hold" }, { type: "null" }] }
    Settlement:
      type: object
      required: [reference, outcome]
      additionalProperties: false
      properties:
        reference: { type: string, minLength: 1, description: The receipt's id or an id that the tool returned }
        outcome: { enum: [success, failed, pending] }
        result: { description: It replaces the call's result }
    Settled:
      type: object
      required: [calls, contradicted]
      properties:
        calls:
          type: array
          items:
            type: object
            required: [id, tool, outcome, receipt]
            properties:
              id: { type: string }
              tool: { type: string }
              outcome: { $ref: "#/components/schemas/Outcome" }
              receipt: { type: object }
        contradicted:
          type: array
          items:
            type: object
            required: [verdict, call, tool, caller, conversation, sentence]
            properties:
              verdict: { type: string }
              call: { type: string }
              tool: { type: string }
              caller: { type: [string, "null"] }
              conversation: { type: [string, "null"] }
              sentence: { type: [string, "null"] }
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        field: { type: string, description: The field of the request that is wrong }
